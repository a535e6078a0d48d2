//! What is done with the bytes that a client sends.

use super::Running;
use super::intake::{Failure, Refusal};
use crate::request::{Query, Request};
use crate::users::Rights;
use crate::wire::{Greeting, Header, MessageKind, Put, Value, WireError};
use crate::{Error, shown};
use tickweir_schema::Reason;

/// A message that had no effect.
struct Refused {
    refusal: Refusal,
    /// Whether rows may be lost by it.
    is_update: bool,
}

impl Running<'_> {
    /// Reads from a client, and deals with each whole message.
    pub(super) fn receive(&mut self, id: usize) -> Result<(), Error> {
        let client = self.hub.outlet.clients.get(id);
        if client.is_closed() {
            return Ok(());
        }
        let is_open = client.receive();
        let unread = std::mem::take(&mut client.unread);
        let mut rest = &unread[..];
        let outcome = self.consume(id, &mut rest, is_open);
        let used = unread.len() - rest.len();
        let client = self.hub.outlet.clients.get(id);
        client.keep_unread(unread, used);
        match outcome {
            Ok(()) if is_open => {}
            Err(Failure::Server(error)) => return Err(error),
            // What it has subscribed to is still owed to it.
            Err(Failure::PipelineStopped) => {}
            _ => client.close(),
        }
        Ok(())
    }

    fn consume(&mut self, id: usize, rest: &mut &[u8], is_open: bool) -> Result<(), Failure> {
        let known = self.hub.outlet.clients.get(id).rights;
        let Some(rights) = known.or_else(|| self.greet(id, rest)) else { return Ok(()) };
        let (limit, mut expanded) = (self.config.max_message.as_u64() as usize, Vec::new());
        while let Some(start) = rest.first_chunk() {
            let header = match Header::parse(start) {
                Ok(header) if header.len <= limit => header,
                Ok(Header { kind, len, .. }) => {
                    let error = WireError::TooLarge { bytes: len, limit };
                    return self.disconnect(id, kind, unreadable(error, rights));
                }
                Err(error) => {
                    return self.disconnect(id, MessageKind::Async, unreadable(error, rights));
                }
            };
            let Some(message) = rest.split_off(..header.len) else { break };
            let refused = match header.value(&message[Header::BYTES..], limit, &mut expanded) {
                // Nothing was asked of the client.
                _ if header.kind == MessageKind::Response => None,
                Ok(value) => self.perform(id, rights, header.kind, value)?,
                Err(error) => Some(unreadable(error, rights)),
            };
            match refused {
                // Its only way to learn, and it must not fill the journal with refusals.
                Some(refused)
                    if refused.is_update
                        && !rights.publish
                        && header.kind == MessageKind::Async =>
                {
                    return self.disconnect(id, header.kind, refused);
                }
                Some(refused) => self.refuse(id, header.kind, &refused)?,
                None => {}
            }
        }
        if !is_open && !rest.is_empty() {
            self.refuse(id, MessageKind::Async, &unreadable(WireError::Truncated, rights))?;
        }
        self.intake.read_back(&mut self.hub)
    }

    fn greet(&mut self, id: usize, rest: &mut &[u8]) -> Option<Rights> {
        let client = self.hub.outlet.clients.get(id);
        let problem = match Greeting::parse(rest).transpose()? {
            Ok(greeting) => {
                client.user = shown(greeting.user);
                client.rights = self.users.admit(greeting.user, greeting.password);
                if client.rights.is_some() {
                    client.queue(&[greeting.capability]);
                    *rest = &rest[greeting.len..];
                    return client.rights;
                }
                "the user or the password is wrong".to_owned()
            }
            Err(error) => error.to_string(),
        };
        self.warnings.warn(format_args!("kdb+ client {client} is refused: {problem}"));
        client.close();
        None
    }

    #[inline]
    fn perform(
        &mut self,
        id: usize,
        rights: Rights,
        kind: MessageKind,
        message: Value,
    ) -> Result<Option<Refused>, Failure> {
        let refused = |table, detail: &str, is_update| {
            Ok(Some(Refused { refusal: Refusal::new(Reason::INVALID, table, detail), is_update }))
        };
        let query = match Request::parse(message) {
            Ok(Request::Update { table, .. }) if !rights.publish => {
                return refused(table, "this user has no right to publish", true);
            }
            Ok(Request::Update { table, data }) => {
                match self.intake.update(table, data, &mut self.hub) {
                    Ok(()) if kind == MessageKind::Async => return Ok(None),
                    Ok(()) => Query::Nothing,
                    Err(Failure::Refused(refusal)) => {
                        return Ok(Some(Refused { refusal, is_update: true }));
                    }
                    Err(failure) => return Err(failure),
                }
            }
            Ok(Request::Query(query)) if rights.subscribe || query == Query::Nothing => query,
            Ok(Request::Query(_)) => {
                return refused(b"", "this user has no right to subscribe", false);
            }
            Err(unsupported) => return refused(b"", &unsupported.text, unsupported.is_update),
        };
        // An answer vouches for every update before it.
        self.intake.confirm(&mut self.hub)?;
        self.hub.watch_day()?;
        let (mut response, mut outcome) = (Vec::new(), Ok(()));
        response
            .put_message(MessageKind::Response, |out| outcome = self.hub.answer(id, &query, out));
        if let Err(problem) = outcome {
            return refused(b"", &problem, false);
        }
        if kind == MessageKind::Sync {
            self.hub.outlet.clients.get(id).queue(&response);
        }
        Ok(None)
    }

    /// Tells a sender that is waiting; otherwise tells the operator.
    #[cold]
    fn refuse(&mut self, id: usize, kind: MessageKind, refused: &Refused) -> Result<(), Failure> {
        let client = self.hub.outlet.clients.get(id);
        let text = match &refused.refusal {
            Refusal { table, detail, .. } if table.is_empty() => detail.clone(),
            Refusal { table, detail, .. } => format!("{table}: {detail}"),
        };
        if kind == MessageKind::Sync {
            self.intake.confirm(&mut self.hub)?;
            let mut response = Vec::new();
            response.put_message(MessageKind::Response, |out| _ = out.put_error(&text));
            self.hub.outlet.clients.get(id).queue(&response);
            return Ok(());
        }
        self.warnings.warn(format_args!("a message of kdb+ client {client} is refused: {text}"));
        if refused.is_update { self.intake.reject(&refused.refusal, &mut self.hub) } else { Ok(()) }
    }

    #[cold]
    fn disconnect(
        &mut self,
        id: usize,
        kind: MessageKind,
        refused: Refused,
    ) -> Result<(), Failure> {
        self.refuse(id, kind, &refused)?;
        self.intake.read_back(&mut self.hub)?;
        self.hub.outlet.clients.get(id).close();
        Ok(())
    }
}

/// Whatever a publisher sends may have been an update.
#[cold]
fn unreadable(error: WireError, rights: Rights) -> Refused {
    let is_limit = matches!(error, WireError::TooLarge { .. } | WireError::TooDeep);
    let reason = if is_limit { Reason::LIMIT } else { Reason::INVALID };
    let refusal = Refusal::new(reason, b"", format_args!("unreadable message: {error}"));
    Refused { refusal, is_update: rights.publish }
}
