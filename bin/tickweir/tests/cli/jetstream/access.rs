//! Credentials, TLS, and mistakes in the two sections.

use super::*;
use data_encoding::BASE64URL_NOPAD;
use nkeys::KeyPair;
use std::process::Command;

/// Restarts the server with `settings`, and gives the origin these keys.
fn secure(rig: &mut Rig, settings: &str, keys: &str) {
    rig.nats.kill();
    rig.nats.configure(settings);
    rig.nats.start();
    rig.origin.configure(&(rig.section("bridge") + keys));
}

/// A tick gets through with these keys at both ends, and `secret` is written nowhere.
fn assert_works(rig: &Rig, keys: &str, secret: &str) {
    rig.origin.configure(&(rig.section("bridge") + keys));
    let host = rig.downstream(
        &keys.replace("_file = '", &format!("_file = '{}", rig.origin.path("").display())),
    );
    let (origin, _bridge, downstream) = (rig.origin.run(), rig.bridge(), host.run());
    rig.push(1..=1);
    await_ticks(&host, 1);
    origin.stop();
    downstream.stop();
    for file in
        [rig.origin.path("bridge.err"), host.path("run.err"), rig.origin.journal(), host.journal()]
    {
        assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains(secret));
    }
}

fn assert_refused(rig: &Rig, secret: &str, words: &str) {
    let mut bridge = rig.origin.spawn("refused", "bridge @");
    eventually("it gives up", || {
        let said = rig.origin.read("refused.err");
        assert!(!said.contains("trying again"), "{said}");
        bridge.has_exited()
    });
    assert!(!bridge.wait().success());
    let said = rig.origin.read("refused.err");
    assert!(said.contains(words) && !said.contains(secret), "{said}");
    fs::remove_file(rig.origin.path("refused.err")).unwrap();
}

/// `wrong` and `right` are what the file `secret` holds, and `hidden` a part of both.
fn assert_secret_works(settings: &str, keys: &str, [wrong, right, hidden]: [&str; 3]) {
    let Some(mut rig) = Rig::new() else { return };
    secure(&mut rig, settings, keys);
    assert_refused(&rig, hidden, "secret: No such file");
    rig.origin.write("secret", wrong);
    assert_refused(&rig, hidden, "authorization violation");
    rig.downstream("").refuses("run @", &["authorization violation"]);
    rig.origin.write("secret", &format!("{right}\n"));
    assert_works(&rig, keys, hidden);
}

#[test]
fn a_password_comes_from_a_file() {
    assert_secret_works(
        "authorization { user: desk, password: \"open sesame\" }",
        "user = 'desk'\npassword_file = 'secret'",
        ["shut sesame", "open sesame", "sesame"],
    );
}

#[test]
fn a_token_comes_from_a_file() {
    let secrets = ["sesame-1", "sesame-2", "sesame"];
    assert_secret_works("authorization { token: \"sesame-2\" }", "token_file = 'secret'", secrets);
}

#[test]
fn an_nkey_comes_from_a_file() {
    let user = KeyPair::new_user();
    let settings = format!("authorization {{ users: [{{ nkey: {} }}] }}", user.public_key());
    let (wrong, right) = (KeyPair::new_user().seed().unwrap(), user.seed().unwrap());
    assert_secret_works(&settings, "nkey_file = 'secret'", [&wrong, &right, &right]);
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = json!(2);
    let body = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims });
    let signed = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), body]
        .map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes()))
        .join(".");
    format!("{signed}.{}", BASE64URL_NOPAD.encode(&issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn a_credentials_file_signs_in_to_an_operators_account() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let (system, account) = (KeyPair::new_account(), KeyPair::new_account());
    let limits = json!({ "subs": -1, "data": -1, "payload": -1, "conn": -1, "disk_storage": -1 });
    let settings = format!(
        "operator: {:?}\nsystem_account: {system}\nresolver: MEMORY\n\
         resolver_preload {{ {system}: {:?}, {}: {:?} }}",
        jwt(&operator, &operator, json!({ "type": "operator" })),
        jwt(&operator, &system, json!({ "type": "account" })),
        account.public_key(),
        jwt(&operator, &account, json!({ "type": "account", "limits": limits })),
        system = system.public_key(),
    );
    let (claims, seed) =
        (json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 }), user.seed().unwrap());
    let [wrong, right] = [KeyPair::new_account(), account].map(|issuer| {
        let block =
            |name, text: &str| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n");
        block("NATS USER JWT", &jwt(&issuer, &user, claims.clone()))
            + &block("USER NKEY SEED", &seed)
    });
    assert_secret_works(&settings, "credentials_file = 'secret'", [&wrong, &right, &seed]);
}

/// Makes `NAME.pem` and `NAME.key`.
fn certify(scene: &Scene, name: &str, options: &str) {
    let usual = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let arguments =
        format!("{usual} -subj /CN={name} -out {name}.pem -keyout {name}.key {options}");
    let mut openssl = Command::new("openssl");
    let made =
        openssl.args(arguments.split_whitespace()).current_dir(scene.path("")).output().unwrap();
    assert!(made.status.success(), "{made:?}");
}

#[test]
fn tls_checks_both_ends_and_never_falls_back() {
    let Some(mut rig) = Rig::new() else { return };
    let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    let address = format!("-addext subjectAltName=IP:{}", rig.nats.address.ip());
    for (name, options) in
        [("ca", ""), ("other", ""), ("client", leaf), ("server", &format!("{leaf} {address}"))]
    {
        certify(&rig.origin, name, options);
    }
    let secret = rig.origin.read("client.key").lines().nth(2).unwrap().to_owned();
    let keys = "ca_file = 'ca.pem'\ncert_file = 'client.pem'\nkey_file = 'client.key'";
    rig.origin.configure(&(rig.section("bridge") + keys));
    assert_refused(&rig, &secret, "TLS");

    let settings = "tls { cert_file: \"../server.pem\", key_file: \"../server.key\", ca_file: \"../ca.pem\", verify: true }";
    secure(&mut rig, settings, &keys.replace("ca.pem", "other.pem"));
    assert_refused(&rig, &secret, "UnknownIssuer");
    rig.origin.configure(&(rig.section("bridge") + "ca_file = 'ca.pem'"));
    assert_refused(&rig, &secret, "Certificate");
    assert_works(&rig, keys, &secret);
}

#[test]
fn mistakes_in_the_sections_show_their_place_and_no_secret() {
    let scene = Scene::new("");
    scene.refuses("bridge @", &["no [bridge] section"]);
    // Each is refused while the file is read, so this address is never used.
    let servers = "servers = ['nats.invalid:4222']\n";
    for (keys, words) in [
        ("servers = []", "must name at least one"),
        ("servers = ['nats://desk:sesame@nats.invalid']", "no place in an address"),
        ("servers = 'nats://sesame@nats.invalid'", "no place in an address"),
        ("servers = ['ws://nats.invalid']", "HOST:PORT"),
        (&format!("{servers}token = 'sesame'"), "unknown field `token`"),
        (&format!("{servers}stream = 'a.>'"), "letters, digits"),
        (&format!("{servers}user = 'desk'"), "go together"),
        (&format!("{servers}token_file = 'a'\nnkey_file = 'b'"), "give one of"),
        (&format!("{servers}channels = ['nyse.1']"), "an exchange or a channel"),
        (&format!("{servers}channels = []"), "leave `channels` out"),
        (&format!("{servers}[[szse]]\naddress = 'gateway.invalid:1'"), "no [[szse]]"),
    ] {
        scene.configure(&format!("[jetstream]\n{keys}"));
        let output = scene.command("status @").output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            said.contains(words) && said.contains("config.toml:") && !said.contains("sesame"),
            "{said}"
        );
    }
}

#[test]
fn a_stream_of_another_shape_is_left_alone() {
    let Some(rig) = Rig::new() else { return };
    let queue = json!({ "name": "tickweir", "subjects": ["tickweir.>"], "retention": "workqueue" });
    api(&rig.nats, "STREAM.CREATE.tickweir", queue);
    rig.origin.refuses("bridge @", &["retention by limits"]);
}
