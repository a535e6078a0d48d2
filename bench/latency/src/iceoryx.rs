//! The peer: 128 bytes each way through iceoryx2's publish-subscribe.

use crate::{Echo, spawn_server};
use iceoryx2::port::publisher::Publisher;
use iceoryx2::port::subscriber::Subscriber;
use iceoryx2::prelude::*;
use tickweir_bench::Process;

const WINDOW: usize = 64;
type Payload = [u64; 16];

struct Ports {
    publisher: Publisher<ipc::Service, Payload, ()>,
    subscriber: Subscriber<ipc::Service, Payload, ()>,
    _node: Node<ipc::Service>,
}

impl Ports {
    fn open(name: &str, to: &str, from: &str) -> Self {
        set_log_level(LogLevel::Error);
        let builder = NodeBuilder::new().signal_handling_mode(SignalHandlingMode::Disabled);
        let node = builder.create::<ipc::Service>().unwrap();
        let [to, from] = [to, from].map(|way| {
            (node.service_builder(&format!("{name}/{way}").as_str().try_into().unwrap()))
                .publish_subscribe::<Payload>()
                .max_publishers(1)
                .max_subscribers(1)
                .history_size(0)
                .subscriber_max_buffer_size(WINDOW)
                .enable_safe_overflow(true)
                .open_or_create()
                .unwrap()
        });
        let subscriber = from.subscriber_builder().create().unwrap();
        Self { publisher: to.publisher_builder().create().unwrap(), subscriber, _node: node }
    }
}

pub fn serve(name: &str) -> ! {
    let ports = Ports::open(name, "pong", "ping");
    ports.publisher.send_copy([0; 16]).unwrap();
    loop {
        if let Some(sample) = ports.subscriber.receive().unwrap() {
            ports.publisher.send_copy(*sample).unwrap();
        }
    }
}

pub struct Iceoryx {
    /// First, so that the server is dead by the time our node cleans up after it.
    server: Process,
    ports: Ports,
    sent: u64,
    received: u64,
}

impl Iceoryx {
    pub fn start(core: usize) -> Self {
        let name = format!("bench-{}", std::process::id());
        let ports = Ports::open(&name, "ping", "pong");
        let mut echo =
            Self { server: spawn_server("iceoryx", &name, core), ports, sent: 1, received: 0 };
        while !echo.receive() {}
        echo.server.pause();
        echo
    }
}

impl Echo for Iceoryx {
    #[inline(always)]
    fn send(&mut self) {
        self.ports.publisher.send_copy([self.sent; 16]).unwrap();
        self.sent += 1;
    }

    #[inline(always)]
    fn receive(&mut self) -> bool {
        let Some(sample) = self.ports.subscriber.receive().unwrap() else { return false };
        assert_eq!(*sample, [self.received; 16]);
        self.received += 1;
        true
    }

    fn server(&self) -> &Process {
        &self.server
    }

    fn window(&self) -> usize {
        WINDOW
    }
}
