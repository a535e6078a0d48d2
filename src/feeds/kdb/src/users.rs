//! Who may connect, and what they may do.

use crate::Error;
use constant_time_eq::constant_time_eq;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Clone, Copy, Default)]
pub struct Rights {
    pub publish: bool,
    pub subscribe: bool,
}

struct Account {
    password: String,
    rights: Rights,
}

/// Without a file, everyone is admitted with every right.
#[derive(Default)]
pub struct Users(Option<HashMap<Vec<u8>, Account>>);

impl Users {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = std::fs::read_to_string(path).map_err(Error::io(path))?;
        if path.metadata().is_ok_and(|file| file.mode() & 0o004 != 0) {
            tracing::warn!("every user of this host can read the passwords in {}", path.display());
        }
        let mut accounts = HashMap::new();
        for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            if text.is_empty() || text.starts_with('#') {
                continue;
            }
            // No message quotes the line, which holds a password.
            let invalid = |problem| Error::Users { path: path.to_owned(), line, problem };
            let (name, account) = parse_line(text).map_err(invalid)?;
            if accounts.insert(name.into(), account).is_some() {
                return Err(invalid("this user is already listed"));
            }
        }
        if accounts.is_empty() {
            return Err(Error::config("users", format!("names {}, with no user", path.display())));
        }
        Ok(Self(Some(accounts)))
    }

    pub fn admit(&self, user: &[u8], password: &[u8]) -> Option<Rights> {
        let Some(accounts) = &self.0 else {
            return Some(Rights { publish: true, subscribe: true });
        };
        let account = accounts.get(user)?;
        constant_time_eq(account.password.as_bytes(), password).then_some(account.rights)
    }
}

fn parse_line(line: &str) -> Result<(&str, Account), &'static str> {
    const FORM: &str = "write user:password:rights, where rights are publish, subscribe or both, \
                        with a comma between";
    let (name, rest) = line.split_once(':').ok_or(FORM)?;
    let (password, listed) = rest.rsplit_once(':').ok_or(FORM)?;
    let mut rights = Rights::default();
    for right in listed.split(',') {
        match right.trim().to_ascii_lowercase().as_str() {
            "publish" => rights.publish = true,
            "subscribe" => rights.subscribe = true,
            _ => return Err(FORM),
        }
    }
    if name.is_empty() || password.is_empty() {
        return Err("the user and the password cannot be empty");
    }
    Ok((name, Account { password: password.to_owned(), rights }))
}
