//! The client: stays logged on to a gateway's two ports, and asks again for what was lost.

mod config;
mod holes;
mod intake;
mod note;

pub use config::ClientConfig;
pub use note::{Note, Port};

use crate::codec::{Logon, Logout, Message};
use crate::link::{Link, LinkError, wait};
use intake::Intake;
use std::io::{self, ErrorKind};
use std::net::ToSocketAddrs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tickweir_schema::{Name, Tick};

/// The longest that the client sleeps, and so the grain of its timers.
const NAP: Duration = Duration::from_millis(10);

/// Where the client delivers.
pub trait Downstream {
    /// Every tick as it arrives: resent ones come late, and some come twice. `tick.sym` is null.
    /// It may block, which holds the gateway back.
    fn tick(&mut self, name: &Name, tick: &Tick);

    fn note(&mut self, note: Note);
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    #[error("[[szse]] `{key}` {problem}")]
    Config { key: &'static str, problem: String },
    /// Trying again could lock the account.
    #[error("the SZSE gateway at {address} refused the logon: {reason}")]
    Refused { address: String, reason: &'static str },
}

/// Feeds `downstream` until `stop` is set. `resume` gives, for any channel, the number up to which
/// every tick of the day is already held; other channels are fetched from their first tick.
///
/// # Errors
/// Only bad settings and refused credentials end it; it outlasts every other failure.
pub fn run(
    config: &ClientConfig,
    resume: &[(i32, i64)],
    downstream: &mut impl Downstream,
    stop: &AtomicBool,
) -> Result<(), ClientError> {
    let logon = config.logon()?;
    let mut intake = Intake::new(&config.channels, resume, downstream);
    let mut real_time = Session::new(Port::RealTime, &config.address, &logon);
    let mut resend =
        (config.resend_address.as_ref()).map(|address| Session::new(Port::Resend, address, &logon));
    // ORDER: the flag guards no data.
    while !stop.load(Ordering::Relaxed) {
        real_time.turn(&mut intake)?;
        // Live ticks are worth having even without resends, and a note has told of the refusal.
        resend.take_if(|resend| resend.turn(&mut intake).is_err());
        match (&real_time.link, resend.as_ref().and_then(|resend| resend.link.as_ref())) {
            (Some(first), Some(second)) => wait(&mut [first.interest(), second.interest()], NAP),
            (Some(only), None) | (None, Some(only)) => wait(&mut [only.interest()], NAP),
            (None, None) => std::thread::sleep(NAP),
        }
    }
    [Some(real_time), resend].into_iter().flatten().for_each(Session::log_out);
    Ok(())
}

/// The wait after this many failures in a row: none, then from 10 ms, doubling to 5 s.
fn backoff(failures: u32) -> Duration {
    Duration::from_millis(if failures == 0 { 0 } else { 5 << failures.min(10) })
}

/// One port's connection, across reconnects.
struct Session<'a> {
    port: Port,
    address: &'a str,
    logon: &'a Logon,
    link: Option<Link>,
    logged_on: bool,
    /// Connections since one last carried anything after its logon.
    failures: u32,
    next_attempt: Instant,
}

impl<'a> Session<'a> {
    fn new(port: Port, address: &'a str, logon: &'a Logon) -> Self {
        Self {
            port,
            address,
            logon,
            link: None,
            logged_on: false,
            failures: 0,
            next_attempt: Instant::now(),
        }
    }

    /// Does whatever can be done without waiting.
    fn turn(&mut self, intake: &mut Intake<impl Downstream>) -> Result<(), ClientError> {
        let Err(error) = self.converse(intake) else { return Ok(()) };
        let port = self.port;
        self.hang_up(intake);
        self.failures = self.failures.saturating_add(1);
        self.next_attempt = Instant::now() + backoff(self.failures);
        let refusal = match error {
            LinkError::LoggedOut { status: Logout::BAD_CREDENTIALS, .. } => {
                Some("wrong comp id or password")
            }
            LinkError::LoggedOut { status: Logout::LOCKED, .. } => Some("the account is locked"),
            LinkError::LoggedOut { status: Logout::PASSWORD_EXPIRED, .. } => {
                Some("the password has expired")
            }
            LinkError::Frame(error) => {
                intake.downstream.note(Note::BadFrame { port, error });
                None
            }
            _ => None,
        };
        let retry = refusal.is_none().then(|| backoff(self.failures));
        intake.downstream.note(Note::Disconnected { port, cause: error.to_string(), retry });
        refusal.map_or(Ok(()), |reason| {
            Err(ClientError::Refused { address: self.address.to_owned(), reason })
        })
    }

    fn converse(&mut self, intake: &mut Intake<impl Downstream>) -> Result<(), LinkError> {
        if self.port == Port::Resend && intake.requests_are_stale {
            self.hang_up(intake);
        }
        let link = match &mut self.link {
            Some(link) => link,
            None if Instant::now() < self.next_attempt => return Ok(()),
            None => self.link.insert(self.connect()?),
        };
        link.receive(|message| {
            match message {
                Message::Logon(_) => {
                    self.logged_on = true;
                    intake.downstream.note(Note::Connected { port: self.port });
                }
                Message::Logout(logout) => return Err(logged_out(logout, self.logon)),
                message => {
                    self.failures = 0;
                    intake.message(self.port, message);
                }
            }
            Ok(())
        })?;
        if self.port == Port::Resend && self.logged_on {
            // A damaged length can leave the link waiting for bytes that will never come.
            if intake.expire_requests() && link.is_mid_frame() {
                return Err(LinkError::Stalled);
            }
            if link.outbox.is_empty() {
                intake.ask(link);
            }
        }
        link.flush()
    }

    fn connect(&self) -> io::Result<Link> {
        // A name may have several addresses, of which the gateway listens on one.
        let mut addresses = self.address.to_socket_addrs()?.collect::<Vec<_>>().into_iter().cycle();
        let address = addresses.nth(self.failures as usize % 64).ok_or(ErrorKind::NotFound)?;
        let heartbeat = Duration::from_secs(self.logon.heartbeat_seconds.get() as u64);
        let mut link = Link::connect(address, heartbeat)?;
        link.send(self.logon);
        Ok(link)
    }

    fn hang_up(&mut self, intake: &mut Intake<impl Downstream>) {
        (self.link, self.logged_on) = (None, false);
        intake.disconnected(self.port);
    }

    fn log_out(self) {
        if let Some(mut link) = self.link.filter(|_| self.logged_on) {
            link.send(&Logout::new(Logout::COMPLETE));
            // A courtesy: the socket closes either way.
            let _ = link.flush();
        }
    }
}

/// The gateway's words go to the log, so they must not quote the password.
fn logged_out(logout: &Logout, logon: &Logon) -> LinkError {
    let (mut text, password) = (logout.text.to_string(), logon.password.to_string());
    if !password.is_empty() {
        text = text.replace(&password, "(password)");
    }
    LinkError::LoggedOut { status: logout.status.get(), text: text.replace(char::is_control, " ") }
}
