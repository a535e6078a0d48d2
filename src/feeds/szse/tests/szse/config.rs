use tickweir_szse::ClientConfig;

#[test]
fn only_the_address_is_needed() {
    assert_eq!(toml::from_str("address = 'gateway:8016'"), Ok(ClientConfig::new("gateway:8016")));
}

#[test]
fn a_password_has_no_place_in_the_file() {
    let error = toml::from_str::<ClientConfig>("address = 'a:1'\npassword = 'x'").unwrap_err();
    assert!(error.message().contains("unknown field `password`"), "{error}");
}

#[test]
fn bad_settings_name_their_key_and_never_the_password() {
    let folder = tempfile::tempdir().unwrap();
    let long = folder.path().join("long");
    std::fs::write(&long, "s3cret-s3cret-s3cret").unwrap();
    let cases = [
        ("`resend_address` must be host:port", "resend_address = '8018'".to_owned()),
        ("`heartbeat_seconds` must be at least 1", "heartbeat_seconds = 0".to_owned()),
        ("`sender_comp_id` gives more than the 20", format!("sender_comp_id = '{:021}'", 0)),
        ("`password_env` names a variable that is not set", "password_env = 's3cret'".to_owned()),
        ("`password_env` excludes", "password_env = 'A'\npassword_file = 'b'".to_owned()),
        ("No such file", format!("password_file = {:?}", folder.path().join("absent"))),
        ("`password_file` gives more than the 16", format!("password_file = {long:?}")),
    ];
    for (expected, setting) in cases {
        let config: ClientConfig =
            toml::from_str(&format!("address = '127.0.0.1:1'\n{setting}")).unwrap();
        let error = config.check().unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        assert!(!format!("{error} {error:?}").contains("s3cret"));
    }
}
