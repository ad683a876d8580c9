//! Secrets that their place gives away: in a key file, a URL, a header or a command line. And long
//! random strings, wherever they stand.

use std::ops::Range;
use std::sync::LazyLock;

use crate::pattern::{Keywords, Patterns, span};
use crate::value;

pub struct Shape {
    keywords: &'static [&'static str],
    /// The secret is the first group that matched.
    pub regex: &'static str,
}

pub fn find(patterns: &mut Patterns, text: &str, found: &mut Vec<Range<usize>>) {
    for shape in KEYWORDS.rules_for(text).into_iter().map(|index| &SHAPES[index]) {
        for groups in patterns.get(shape.regex).captures_iter(text.as_bytes()) {
            let secret = groups.iter().skip(1).flatten().next().map(|group| span(text, group));
            found.extend(secret.filter(|secret| !value::is_placeholder(&text[secret.clone()])));
        }
    }
    let mut start = 0;
    for word in
        text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric() && !b"+/_-".contains(byte))
    {
        let end = start + word.len();
        if word.len() >= MIN_RANDOM_CHARS && value::looks_random(word) {
            let padding = text[end..].bytes().take(2).take_while(|byte| *byte == b'=').count();
            found.push(start..end + padding);
        }
        start = end + 1;
    }
}

/// A pattern for an option's argument, in a command of one or several lines.
macro_rules! argument {
    ($program:literal, $option:literal) => {
        concat!(
            r"\b(?:",
            $program,
            r")(?:[ \t](?:[^\n|;&`]|\\\r?\n)*?)??[ \t](?:",
            $option,
            ")",
            r#"(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'`-](?:[^\s"'`]*[^\s"'`.,;:)])?))"#
        )
    };
}

pub const SHAPES: &[Shape] = &[
    // Without its end too, since a text may be cut.
    Shape {
        keywords: &["private key"],
        regex: r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:.*?-----END [A-Z ]*-----|[\sA-Za-z0-9+/=]*[A-Za-z0-9+/=]{16}))",
    },
    // The vendor rules want exact lengths. These prefixes give away a key that is quoted in part.
    Shape {
        keywords: &["sk-", "k_live_", "k_test_"],
        regex: r"\b(sk-(?:ant|proj|or|svcacct)-[\w-]{8,}|sk-[A-Za-z0-9]{20,}|[sr]k_(?:live|test)_\w{10,})",
    },
    Shape {
        keywords: &[
            "ghp_",
            "gho_",
            "ghu_",
            "ghs_",
            "ghr_",
            "github_pat_",
            "npm_",
            "hf_",
            "gsk_",
            "whsec_",
            "dop_v1_",
            "shpat_",
            "tgp_v1_",
        ],
        regex: r"\b((?:gh[pousr]|github_pat|npm|hf|gsk|whsec|dop_v1|shpat|tgp_v1)_[\w-]*[A-Za-z0-9]{20,})",
    },
    Shape {
        keywords: &[
            "glpat-", "xox", "xapp-", "pypi-", "akia", "asia", "aiza", "ya29.", "sg.", "age-",
        ],
        regex: r"(?x) \b ( (?:glpat|xox[abeprs]|xapp|pypi)-[\w-]{20,} | (?:AKIA|ASIA)[A-Z0-9]{16}
            | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | SG\.[\w-]{16,}\.[\w-]{16,} | AGE-SECRET-KEY-\w{20,} )",
    },
    Shape { keywords: &["eyj"], regex: r"\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)" },
    Shape { keywords: &["://"], regex: r"://[^\s/:@]*:([^\s/]+)@|://([A-Za-z0-9]{20,})@" },
    Shape {
        keywords: &["hooks.slack.com", "/api/webhooks/"],
        regex: r"(?:hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)([\w/-]+)",
    },
    Shape {
        keywords: &["authorization", "bearer"],
        regex: r#"(?i:\bauthorization["']?[ \t]*[:=,][ \t]*["'`]?(?:bearer|basic|token)[ \t]+)([\w.~+/=-]{7,}[\w=])|\bBearer[ \t]+([\w.~+/=-]{19,}[\w=])"#,
    },
    Shape {
        keywords: &["cookie:"],
        regex: r#"(?i)\bcookie:[ \t]*[\w.-]+=([^\s"'`;]{8,}(?:; [\w.-]+=[^\s"'`;]+)*)"#,
    },
    Shape {
        keywords: &["identified"],
        regex: r#"(?i)\bidentified (?:with \w+ )?by +(?:'([^'\n]+)'|"([^"\n]+)")"#,
    },
    Shape { keywords: &["mysql", "mariadb"], regex: argument!(r"mysql\w*|mariadb[\w-]*", "-p") },
    Shape { keywords: &["7z", "rar "], regex: argument!("7z[az]?|(?:un)?rar", "-p") },
    Shape {
        keywords: &["sshpass"],
        regex: r#"\bsshpass +-p *(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'`]+))"#,
    },
    Shape {
        keywords: &[" login ", "mongo"],
        regex: argument!(
            "(?:docker|podman|registry|skopeo|oras|az|oc|cf) login|mongo(?:sh|dump|restore|export|import)?",
            "-p[ =]"
        ),
    },
    Shape { keywords: &["-cli "], regex: argument!("(?:redis|valkey)-cli", "-a ") },
    Shape {
        keywords: &["sqlcmd", "bcp ", "zip ", "mosquitto_", "ipmitool"],
        regex: argument!("sqlcmd|bcp|(?:un)?zip|mosquitto_[ps]ub|ipmitool", "-P ?"),
    },
    Shape {
        keywords: &["ldap", "-password "],
        regex: argument!(r"ldap\w+|add-\w+-password", "-w "),
    },
    Shape { keywords: &["openssl"], regex: argument!("openssl", "-k |-K |pass:") },
    Shape {
        keywords: &["smbclient", "rpcclient"],
        regex: argument!("(?:smb|rpc)client", r"-U ?[^\s%]+%"),
    },
    Shape {
        keywords: &["htpasswd"],
        regex: argument!("htpasswd", r"-\w*n\w*b\w* \S+ |-\w*b\w*n\w* \S+ |-\w*b\w* \S+ \S+ "),
    },
    Shape {
        keywords: &["curl", "http ", "https ", "lftp"],
        regex: r#"(?x) \b(?:curl|https?|lftp) (?:[\ \t](?:[^\n|;`]|\\\r?\n)*?)?? [\ \t]
            (?:-[a-zA-Z]*[uU]\ ?|-a\ |--(?:proxy-user|user|auth)[\ =])
            (?: "[^"\n:]*:([^"\n]+)" | '[^'\n:]*:([^'\n]+)' | [^\s:"']*:"([^"\n]+)" | [^\s:"']*:'([^'\n]+)'
              | [^\s:"']*:([^\s"'`/](?:[^\s"'`]*[^\s"'`.,;:)])?) | ([\w-]{12,}):(?:\s|$) )"#,
    },
    Shape {
        keywords: &["sudo -s", "-stdin", "chpasswd", "--with-token", "secret set"],
        regex: r#"(?x) \b(?:echo(?:\ -n)?|printf(?:\ ['"]?%s['"]?)?)\ +
            (?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'|]+))\ *\|
            [^\n|]*?(?:sudo\ -S|-stdin|chpasswd|--with-token|secret\ set)"#,
    },
    Shape { keywords: &["secret set"], regex: argument!("gh secret set", "-b ?|--body[ =]") },
];

static KEYWORDS: LazyLock<Keywords> =
    LazyLock::new(|| Keywords::new(SHAPES.iter().map(|shape| shape.keywords)));

const MIN_RANDOM_CHARS: usize = 32;
