//! Each end against a scripted peer.

use crate::support::{Client, Peer, config_for, day, encoded, listener};
use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Duration;
use tickweir_szse::codec::*;
use tickweir_szse::{ClientConfig, ClientError, Gateway, GatewayConfig, Note};
use zerocopy::FromBytes;

fn with_password(config: ClientConfig, contents: &str) -> (ClientConfig, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    (ClientConfig { password_file: Some(file.path().to_owned()), ..config }, file)
}

/// A client, and the gateway's end of its real-time and resend connections.
fn scripted() -> (Client, Peer, Peer, std::net::TcpListener) {
    let ((live, address), (resend, resend_address)) = (listener(), listener());
    let resend_address = Some(resend_address.to_string());
    let client = Client::start(ClientConfig { resend_address, ..ClientConfig::new(address) }, &[]);
    (client, Peer::admit(&live), Peer::admit(&resend), resend)
}

fn asked(peer: &mut Peer) -> (i64, i64) {
    let request: Resend = peer.read();
    (request.first.get(), request.last.get())
}

#[test]
fn the_gateway_checks_a_password_saved_by_an_editor() {
    let gateway =
        Gateway::bind(GatewayConfig { password: Chars::new("s3cret"), ..Default::default() })
            .unwrap();
    let (right, _file) = with_password(config_for(&gateway), "\u{feff}s3cret\r\n");
    Client::logged_on(right, &[]).stop();
    let (wrong, _file) = with_password(config_for(&gateway), "guess");
    assert!(matches!(Client::start(wrong, &[]).error(), ClientError::Refused { .. }));
}

#[test]
fn refused_credentials_are_never_tried_again_or_shown() {
    for status in [Logout::BAD_CREDENTIALS, Logout::LOCKED, Logout::PASSWORD_EXPIRED] {
        let (listener, address) = listener();
        let (config, _file) = with_password(ClientConfig::new(address), "s3cret");
        let mut client = Client::start(config, &[]);
        let mut peer = Peer::new(listener.accept().unwrap().0);
        assert_eq!(peer.read::<Logon>().password.trimmed(), b"s3cret");
        peer.send(&Logout { text: Chars::new("s3cret is wrong").unwrap(), ..Logout::new(status) });
        client
            .await_note(|note| note.to_string().contains("(password) is wrong; not trying again"));
        assert!(!format!("{:?}", client.error()).contains("s3cret"));
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[test]
fn other_refusals_are_retried_ever_more_slowly() {
    let (listener, address) = listener();
    let mut client = Client::start(ClientConfig::new(address), &[]);
    for milliseconds in [10, 20, 40, 80] {
        let mut peer = Peer::new(listener.accept().unwrap().0);
        peer.read::<Logon>();
        peer.send(&Logout::new(Logout::WRONG_TIME_OF_DAY));
        let delay = Some(Duration::from_millis(milliseconds));
        client
            .await_note(|note| matches!(note, Note::Disconnected { retry, .. } if *retry == delay));
    }
    client.stop();
}

#[test]
fn an_idle_client_sends_heartbeats_leaves_a_silent_gateway_and_logs_out() {
    let (listener, address) = listener();
    let mut client =
        Client::start(ClientConfig { heartbeat_seconds: 1, ..ClientConfig::new(address) }, &[]);
    let mut silent = Peer::admit(&listener);
    silent.read::<Heartbeat>();
    client.await_note(|note| note.to_string().contains("nothing arrived"));
    let mut peer = Peer::admit(&listener);
    client.await_note(|note| matches!(note, Note::Connected { .. }));
    client.stop();
    assert_eq!(peer.read::<Logout>().status, Logout::COMPLETE);
}

#[test]
fn a_lost_tail_is_asked_for_until_it_has_all_come() {
    let ((mut client, mut live, mut resend, listener), ticks) = (scripted(), day(0, 1, 100));
    live.write(&encoded(&ticks[..4]));
    // Not a channel of ticks, so nothing is asked of it.
    live.send(&ChannelHeartbeat { channel: 4001.into(), last_seq: 99.into(), ended: 0.into() });
    live.send(&ChannelHeartbeat { channel: 2011.into(), last_seq: 10.into(), ended: 0.into() });
    assert_eq!(asked(&mut resend), (5, 10));
    assert_eq!(asked(&mut resend), (5, 10), "after no answer");
    resend.write(&encoded(&ticks[4..6]));
    resend.send(&Resend { status: Resend::PARTIAL, ..Resend::request(2011, 5, 10) });
    assert_eq!(asked(&mut resend), (7, 10));
    resend.write(&encoded(&ticks[6..7])[..30]);
    let mut resend = Peer::admit(&listener);
    assert_eq!(asked(&mut resend), (7, 10), "after a frame that never ended");
    resend.write(&encoded(&ticks[6..10]));
    client.expect(&ticks[..10]);
    client.stop();
}

#[test]
fn an_impossible_tick_is_reported_and_not_asked_for_again() {
    let ((mut client, mut live, mut resend, _), ticks) = (scripted(), day(0, 1, 1_000));
    let order = Order::read_from_prefix(&encoded(&ticks[..1])[8..]).ok().unwrap().0;
    live.send(&Order { qty: 0.into(), ..order });
    live.write(&encoded(&[ticks[1], ticks[3]]));
    assert_eq!(asked(&mut resend), (3, 3));
    client.expect(&[ticks[1], ticks[3]]);
    assert_eq!(
        client.count(|note| matches!(note, Note::Undecodable { channel: 2011, seq: 1, .. })),
        1
    );
    client.stop();
}

#[test]
fn live_ticks_carry_on_when_the_resend_port_refuses() {
    let ((mut client, mut live, mut resend, _), ticks) = (scripted(), day(0, 1, 100));
    resend.send(&Logout::new(Logout::BAD_CREDENTIALS));
    client.await_note(|note| matches!(note, Note::Disconnected { retry: None, .. }));
    live.write(&encoded(&ticks));
    client.expect(&ticks);
    client.stop();
}

#[test]
fn the_gateway_outlasts_noise_and_answers_each_kind_of_request() {
    let gateway = Gateway::bind(GatewayConfig::default()).unwrap();
    gateway.publish(day(0, 1, 100)[..50].to_vec()).unwrap();
    gateway.end_day();
    let (sender, target, password, version) =
        (Chars::BLANK, Chars::BLANK, Chars::BLANK, Logon::VERSION);
    let [mut live, mut resend] = [gateway.address(), gateway.resend_address()].map(|address| {
        Peer::new(TcpStream::connect(address).unwrap()).write(b"GET / HTTP/1.1\r\n\r\n");
        let mut peer = Peer::new(TcpStream::connect(address).unwrap());
        peer.send(&Logon { sender, target, heartbeat_seconds: 30.into(), password, version });
        peer
    });
    let heartbeat: ChannelHeartbeat = live.read();
    assert_eq!((heartbeat.last_seq.get(), heartbeat.ended.get()), (50, 1));
    for (request, status) in [
        (Resend::request(2011, 10, 0), Resend::COMPLETE),
        (Resend::request(2011, 10, i64::MAX), Resend::PARTIAL),
        (Resend::request(2011, 51, 60), Resend::UNAVAILABLE),
        (Resend::request(2012, 1, 1), Resend::UNAVAILABLE),
    ] {
        resend.send(&request);
        assert_eq!(resend.read::<Resend>().status, status);
    }
    resend.send(&Resend::request(2011, 9, 3));
    assert_eq!(resend.read::<Reject>().kind, Resend::KIND);
}
