use super::*;

/// `«…»` marks a secret, and `¦` splits it, so that no scanner takes this file for a leak.
#[track_caller]
fn assert_masks(cases: &[&str]) {
    let (mut scanner, mut wrong) = (Scanner::default(), Vec::new());
    for case in cases {
        let text = case.replace(['«', '»', '¦'], "");
        let parts = case.split(['«', '»']).step_by(2).collect::<Vec<_>>();
        let masked = replace(&text, scanner.find(&text));
        if masked != parts.join(MASKED).replace('¦', "") {
            wrong.push(format!("{case}\n{masked}"));
        }
        let again = replace(&masked, scanner.find(&masked));
        if again != masked {
            wrong.push(format!("masked twice: {again}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

fn random(alphabet: &str, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(length as u64);
    (0..length).map(|_| char::from(alphabet.as_bytes()[random.usize(..alphabet.len())])).collect()
}

const HEX: &str = "0123456789abcdef";

#[test]
fn every_pattern_compiles() {
    assert!(vendors::RULES.len() > 300);
    let vendors = vendors::RULES.iter().map(|rule| rule.regex.as_str());
    let patterns = vendors.chain(shapes::SHAPES.iter().map(|shape| shape.regex));
    let errors = patterns.chain([named::VALUE]).filter_map(|pattern| {
        regex::bytes::RegexBuilder::new(pattern).unicode(false).build().err()
    });
    assert_eq!(errors.map(|error| error.to_string()).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn vendors_formats_are_masked_in_a_sentence() {
    assert_masks(&[
        &format!("Databricks took «da¦pi{}».", random(HEX, 32)),
        &format!("Pulumi («pul¦-{}») works", random(HEX, 40)),
        &format!("use «PMAK¦-{}-{}», then", random(HEX, 24), random(HEX, 34)),
        &format!("datadog_api_key: «{}»", random(HEX, 32)),
        "key «sk-ant¦-api03-abcdefgh_ijkl».",
        "«ghp¦_abcdefghijklmnopqrstuvwxyz0123456789»",
        "«AKIA¦ABCDEFGHIJKLMNOP» in prod",
        "«xoxb¦-1234567890-abcdefghijkl»",
        "«eyJhbGciOiJI¦UzI1NiJ9.eyJzdWIiOiIxIn0.abc»",
        "then «wJalrXUtnFEMI/K7MDEnG¦/bPxRfiCYzK3q9LmT0x» worked",
        "a\n«-----BEGIN RSA PRIVATE¦ KEY-----\nabc\n-----END RSA PRIVATE¦ KEY-----»\nb",
    ]);
}

#[test]
fn values_under_a_name_are_masked() {
    assert_masks(&[
        &format!("SECRET_KEY_BASE=«{}»", random(HEX, 128)),
        &format!("`RAILS_MASTER_KEY` is `«{}»`.", random(HEX, 32)),
        &format!("HMAC_KEY=«{}» signs", random(HEX, 3_000)),
        &format!("key: «{}»", random(HEX, 64)),
        &format!("the token «{}» has expired", random(HEX, 40)),
        "MAPS_KEY=«6f1dcffb-17b7-4404¦-983e-cc8e072919c4»",
        "DB_P¦WD=«madeUp1», and PGPASS¦WORD=«plainword» psql",
        "export DB_PASS¦WORD=«huntertwo» && run",
        "pass¦word = \"«three made words»\"",
        "Pass¦word: '«naïve wörter»'",
        "db:\n  pass¦word: «swordfish»\n  port: 5432",
        "{\"api_¦key\": \"«abcdefghijkl»\"}",
        r#"{\"clientSec¦ret\": \"«abcdefghijkl»\"}"#,
        "stripe_¦key: «madeUp12»",
        "SMTP_PASS=«s3cr&t!x»",
        "Server=db;P¦wd=«madeUp1»;Port=1",
        "GET /v1?api_¦key=«madeUp1»&page=2",
        "<pass¦word>«swordfish»</password>",
        "| `JWT_SEC¦RET` | «madeUp1» |",
        "**To¦ken:** «0123abcd4567ef89»",
        "the pass¦word is `«swordfish»`",
        "The Wi-Fi pass¦word is «swordfish».",
        "The pass¦word for the admin user is «hunter2».",
        "log in as admin with pass¦word «hunter2», then",
        "Set the pass¦word to «Winter2027!» for now",
        "the API ¦key is «abc123def»",
        "ALTER ROLE app WITH PASS¦WORD '«swordfish»';",
        "ENV APP_SEC¦RET «madeUp1»",
    ]);
}

#[test]
fn a_password_or_secret_of_letters_is_masked_wherever_it_is_assigned() {
    assert_masks(&[
        "The compose file has POSTGRES_PASS¦WORD: «madeupwordf» for now.",
        "- `POSTGRES_PASS¦WORD: «madeupwordf»` in compose.yml",
        "  POSTGRES_PASS¦WORD: «madeupwordf» # local only",
        "POSTGRES_PASS¦WORD=«mysecretpassword» and DB_PASS: «super_secret»",
        "user: admin, pass¦word: «swordfish», host: db",
        "db.pass¦word = «correct-horse» in app.properties",
        "**Pass¦word:** «swordfish» (staging)",
        "client_sec¦ret: «madeupwordf» and SECRET_¦KEY = «changeme»",
        "JWT_SEC¦RET=«abcd» and --pass¦word «topsecret»",
    ]);
}

#[test]
fn references_types_and_remarks_under_such_a_name_stay() {
    assert_masks(&[
        "password: String, secret: &str, password = new_password, client_secret: clientSecret",
        "DB_PASSWORD: ${DB_PASSWORD}, PGPASSWORD = DB_PASSWORD, secret = config.secret",
        "Password: unchanged. password_policy: strict, secrets: inherit, SECRET_NAME: database",
        "token=accesstoken, login(password=passwd), | DB_PASSWORD | Database login |",
    ]);
}

#[test]
fn passwords_in_commands_urls_and_headers_are_masked() {
    assert_masks(&[
        "mysql -u root -p«madeUp2» shop",
        "Run `mysql¦dump -h db \\\n  -p'«two words»' shop`.",
        "cu¦rl -u admin:«madeUp3» https://example.com",
        "cu¦rl -s https://example.com --user 'admin:«a b c»'",
        "ssh¦pass -p «swordfish» ssh -p 22 host",
        "docker login -u me -p «swordfish» example.com",
        "redis-cli -h cache -a «swordfish» ping",
        "sqlcmd -S db -U sa -P '«Sword fish»'",
        "tool --pass¦word «swordfish» --api-¦key=«madeUp1» --to¦ken \"«abcdefgh»\"",
        "keytool -list -store¦pass «changeit»",
        "openssl pkcs12 -in a.p12 -passin pass:«swordfish»",
        "htpasswd -cb users admin «swordfish»",
        "echo «swordfish» | sudo -S make install",
        "CREATE USER app IDENTIFIED BY '«swordfish»';",
        "postgres://app:«p@ss¦word»@db/main",
        "-H 'Authorization: Basic «dXNlcjpw¦YXNz»'",
        "Cookie: session=«abcdef123456»",
    ]);
}

#[test]
fn what_a_handoff_needs_stays() {
    let commit = "3f786850e387550fdab836ed7e6dc881de23001b";
    assert_masks(&[
        &format!("commit {commit}, id 6f1dcffb-17b7-4404-983e-cc8e072919c4"),
        &format!("All tests pass: {commit}. Passed at {commit}; sentry: {commit}"),
        "The token fix is 3f78685, and the key change was 3f786850e387.",
        "idempotency_key=6f1dcffb-17b7-4404-983e-cc8e072919c4, KEY_ID=6f1dcffb-17b7-4404-983e-cc8e072919c4",
        "src/components/UserProfile/SettingsPanelV2/index.tsx and AbstractHttp2ConnectionHandlerBuilder",
        "the token is refreshed hourly; password: required; max_token=128000; the password is hashed",
        "API_KEY=$API_KEY, token = read_token(), secret: process.env.SECRET_2, PWD=/srv/app",
        "password: Option<String>, privateKey: Uint8Array, login(password=password), key=\"name\"",
        "https://example.com:8080/a@b, git@github.com:a/b.git, task-runner-configuration-loader",
        "The password is wrong. Use https://<token>@host, or read -p 'token: ' TOKEN; echo ''",
        "npm_config_registry_url_for_the_mirror and hf_hub_download_with_retries_enabled",
        "mysql -u root -p shop; docker run -p 80:80 mysql; mkdir -p src; curl -u admin:$PASS host",
        "The signing key is Ed25519. TOKEN_URL=https://example.com/token, PASSWORD_FILE=db.txt",
    ]);
}

#[test]
fn a_cut_leaves_no_part_of_a_secret() {
    let secret = format!("da{}{}", "pi", random(HEX, 32));
    for lead in (0..2_200).step_by(37) {
        let start = mask_start(&format!("{} {secret} end", "ab ".repeat(lead / 3)));
        assert!(!start.contains(&secret[..6]), "{start}");
    }
    assert_eq!(
        Scanner::default().mask_truncated(&format!("use {}", &secret[..20])),
        "use [masked]"
    );
    assert_eq!(Scanner::default().mask_truncated("mend the pars"), "mend the pars");
}

#[test]
fn any_text_is_masked_without_a_panic() {
    let parts = [
        "password", "KEY", "=", ": ", "\"", "'", "`", "é", "🦀", "\n", " ", "mysql ", "-p", "://",
        "@", "&", "aB3dE6g", "\\", "curl -u ", "<", "$",
    ];
    let (mut random, mut scanner) = (fastrand::Rng::with_seed(1), Scanner::default());
    for _ in 0..5_000 {
        let text: String = (0..random.usize(..12)).flat_map(|_| random.choice(parts)).collect();
        let found = scanner.find(&text);
        assert_eq!(found.iter().all(Range::is_empty), replace(&text, found) == text, "{text}");
    }
}
