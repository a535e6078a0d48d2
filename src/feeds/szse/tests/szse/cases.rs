//! Frames that were built from the protocol's layouts, independently of this codec.

use crate::support::{encoded, framed};
use tickweir_schema::{Kind, Money, OrderType, Side, Zone};
use tickweir_szse::codec::*;

fn message(mut bytes: &[u8]) -> Message<'_> {
    let frame = Frame::take(&mut bytes).unwrap().unwrap();
    assert!(bytes.is_empty());
    Message::parse(frame).unwrap()
}

#[test]
fn shared_frames_decode_and_encode_again() {
    let Some(path) = tickweir_testkit::shared("cases/szse-binary/frames.hex") else { return };
    let text = std::fs::read_to_string(path).unwrap();
    let bytes =
        |line: &str| line.split(' ').map(|hex| u8::from_str_radix(hex, 16).unwrap()).collect();
    let frames: Vec<Vec<u8>> =
        text.lines().filter(|line| !line.starts_with('#')).map(bytes).collect();
    let [logon, logout, heartbeat, channel, request, answer, order, trade, cancel, snapshot] =
        &frames[..]
    else {
        panic!("{} frames", frames.len());
    };

    let (sender, target) = (Chars::new("VSS").unwrap(), Chars::new("MDGW").unwrap());
    let (password, version) = (Chars::BLANK, Logon::VERSION);
    assert_eq!(
        *logon,
        framed(&Logon { sender, target, heartbeat_seconds: 3.into(), password, version })
    );
    assert_eq!(*logout, framed(&Logout::new(Logout::COMPLETE)));
    assert_eq!(*heartbeat, framed(&Heartbeat {}));
    let ended = ChannelHeartbeat { channel: 2011.into(), last_seq: 20.into(), ended: 1.into() };
    assert_eq!(*channel, framed(&ended));
    assert_eq!(*request, framed(&Resend::request(2011, 10, 20)));
    assert_eq!(
        *answer,
        framed(&Resend { status: Resend::COMPLETE, ..Resend::request(2011, 10, 20) })
    );
    assert!(matches!(message(snapshot), Message::Other));

    let mut decoder = Decoder::default();
    let [order, trade, cancel] = [order, trade, cancel].map(|bytes| {
        let (name, tick) = match message(bytes) {
            Message::Order(order) => decoder.order(order).unwrap(),
            Message::Execution(execution) => decoder.execution(execution).unwrap(),
            _ => panic!("not a tick"),
        };
        assert_eq!(encoded(&[(name, tick)]), *bytes);
        (
            format!("{} {name} {}/{}", Zone::default().format(tick.time), tick.channel, tick.seq),
            tick,
        )
    });
    assert_eq!(order.0, "2024-01-02T09:15:00.000 002813.SZ 2012/1");
    assert_eq!(trade.0, "2024-01-02T09:30:00.000 159915.SZ 2022/22166");
    assert_eq!(cancel.0, "2024-01-02T09:15:00.010 002813.SZ 2012/2");
    assert_eq!((order.1.order_type, trade.1.sell_order), (OrderType::LIMIT, 17_576));
    assert_eq!(
        [order.1, trade.1, cancel.1].map(|tick| (
            tick.kind,
            tick.side,
            tick.price,
            tick.qty,
            tick.buy_order
        )),
        [
            (Kind::ADD, Side::BUY, Money(350_100), 62_600, 1),
            (Kind::TRADE, Side::BUY, Money(17_030), 58_700, 22_164),
            (Kind::CANCEL, Side::BUY, Money::NULL, 62_600, 1),
        ]
    );
}
