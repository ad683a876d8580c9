//! Generated sessions with questions whose answers are known.
//!
//! A session works on a dozen services. Each kind of fact is stated for every service in the same
//! words, so every answer has eleven near-duplicates. Files are read several times, the services'
//! names recur all through the other work, and no question has a word of its answer.

use fastrand::Rng;
use pauseless_store::archive::Message;
use serde::Deserialize;

use super::corpus::Corpus;

#[derive(Deserialize)]
pub struct Exam {
    /// Each message's role and text, as the archive stores them.
    messages: Vec<(String, String)>,
    pub questions: Vec<Question>,
}

#[derive(Deserialize)]
pub struct Question {
    pub kind: String,
    pub query: String,
    /// A result that has this text holds the answer.
    pub answer: String,
}

impl Exam {
    pub fn generate(seed: u64) -> Self {
        let mut writer = Writer {
            rng: Rng::with_seed(seed),
            corpus: Corpus::new(seed, Vec::new()),
            messages: Vec::new(),
        };
        let mut services: Vec<_> = SERVICES.split(' ').collect();
        writer.rng.shuffle(&mut services);
        services.truncate(12);
        let (mut scenes, mut questions) = (Vec::new(), Vec::new());
        for fact in &FACTS {
            for service in &services {
                let answer = format!("{}{}", fact.stem, writer.rng.u32(10_000..100_000));
                let fill = |text: &str| text.replace('@', service).replace('%', &answer);
                let copies = if fact.tool == "Read" { writer.rng.usize(1..6) } else { 1 };
                let scene =
                    (fact.tool, fill(fact.opening), writer.bury(&fill(fact.text), fact.tool));
                scenes.extend(std::iter::repeat_n(scene, copies));
                let kind = writer.rng.usize(..KINDS.len());
                let query = fill(fact.questions[kind]);
                questions.push(Question {
                    kind: KINDS[kind].into(),
                    query,
                    answer: answer.clone(),
                });
            }
        }
        writer.rng.shuffle(&mut scenes);
        for (tool, opening, text) in scenes {
            writer.other_work(&services);
            match tool {
                "" => writer.dialogue(&opening, &text, &services),
                "asked" => {
                    writer.say("assistant", opening);
                    writer.say("user", text);
                }
                _ => writer.call(tool, &opening, &text),
            }
        }
        Self { messages: writer.messages, questions }
    }

    pub fn messages(&self) -> impl Iterator<Item = Message> {
        self.messages.iter().map(|(role, text)| Message { role: role.clone(), text: text.clone() })
    }
}

struct Writer {
    rng: Rng,
    corpus: Corpus,
    messages: Vec<(String, String)>,
}

impl Writer {
    fn say(&mut self, role: &str, text: String) {
        self.messages.push((role.into(), text));
    }

    fn call(&mut self, tool: &str, arguments: &str, result: &str) {
        let id = format!("toolu_{:016x}", self.rng.u64(..));
        self.say("assistant", format!("[call {tool} {id}]\n{arguments}"));
        self.say("user", format!("[result of {id}]\n{result}"));
    }

    /// A prompt, some work, and the reply that ends the turn.
    fn dialogue(&mut self, prompt: &str, reply: &str, services: &[&str]) {
        self.say("user", prompt.into());
        (0..self.rng.usize(..3)).for_each(|_| self.other_work(services));
        self.say("assistant", reply.into());
    }

    /// Output that names the services and uses the questions' words, and answers nothing.
    fn other_work(&mut self, services: &[&str]) {
        let mut lines: Vec<_> =
            self.corpus.message().lines().take(300).map(str::to_owned).collect();
        for _ in 0..lines.len().div_ceil(12) {
            let fact = &FACTS[self.rng.usize(..FACTS.len())];
            let words: Vec<_> = fact.questions[self.rng.usize(..KINDS.len())].split(' ').collect();
            let word = words[self.rng.usize(..words.len())];
            let service = services[self.rng.usize(..services.len())];
            let at = self.rng.usize(..lines.len());
            lines[at] +=
                &format!(" {}", if self.rng.bool() { "@" } else { word }.replace('@', service));
        }
        let service = services[self.rng.usize(..services.len())];
        let path = format!("/repo/{service}/src/part{}.rs", self.rng.u32(..40));
        match self.rng.bool() {
            true => self.call("Read", &format!("file_path: {path}"), &lines.join("\n")),
            false => self.call("Bash", &format!("command: git log -p {path}"), &lines.join("\n")),
        }
    }

    /// Puts a tool's fact among other lines, numbered if they are a file's.
    fn bury(&mut self, fact: &str, tool: &str) -> String {
        if !["Read", "Bash"].contains(&tool) {
            return fact.into();
        }
        let [before, after] = [(); 2].map(|()| self.corpus.message());
        let lines = before.lines().take(200).chain(fact.lines()).chain(after.lines().take(200));
        let numbered = lines.enumerate().map(|(at, line)| match tool {
            "Read" => format!("{:>6}\t{line}", at + 1),
            _ => line.to_owned(),
        });
        numbered.collect::<Vec<_>>().join("\n")
    }
}

/// `@` stands for the service, and `%` for the answer.
struct Fact {
    /// Empty for a prompt and its reply, and `asked` for the model's question and the user's answer.
    tool: &'static str,
    opening: &'static str,
    text: &'static str,
    /// What the answer starts with.
    stem: &'static str,
    /// One of each of the [`KINDS`].
    questions: [&'static str; 4],
}

pub const KINDS: [&str; 4] = ["keywords", "plain question", "paraphrase", "absent words"];

const FACTS: [Fact; 10] = [
    Fact {
        tool: "Read",
        opening: "file_path: /repo/@/config/production.yaml",
        text: "database:\n  host: db.internal\n  pool_size: 20\n  statement_timeout_ms: %",
        stem: "",
        questions: [
            "@ statement_timeout_ms",
            "What is the statement timeout in the production config of @?",
            "how long may a database statement run for @ in production",
            "remind me which statement timeout value @ had configured yesterday",
        ],
    },
    Fact {
        tool: "Read",
        opening: "file_path: /repo/@/src/limits.rs",
        text: "/// Uploads larger than this are refused.\npub const MAX_UPLOAD_BYTES: usize = %;",
        stem: "",
        questions: [
            "MAX_UPLOAD_BYTES @",
            "What is the max upload size in @?",
            "biggest upload that @ accepts before refusing",
            "@ upload limit constant, numeric ceiling",
        ],
    },
    Fact {
        tool: "Bash",
        opening: "command: cargo test -p @",
        text: "thread 'tests::round_trip' panicked at src/codec.rs:88:\nassertion failed: checksum mismatch, expected %",
        stem: "0x",
        questions: [
            "@ checksum mismatch",
            "What checksum was expected when the @ tests failed?",
            "why did the round trip test of @ panic",
            "@ flaky unit test checksum digest discrepancy",
        ],
    },
    Fact {
        tool: "Bash",
        opening: "command: kubectl get pods -l app=@\ndescription: List the pods",
        text: "NAME READY STATUS RESTARTS\n% 0/1 CrashLoopBackOff 7",
        stem: "worker-",
        questions: [
            "@ CrashLoopBackOff",
            "Which @ pod was in CrashLoopBackOff?",
            "name of the crashing pod of @",
            "kubernetes replica of @ stuck in a crash loop",
        ],
    },
    Fact {
        tool: "Bash",
        opening: "command: ./scripts/deploy.sh @ staging",
        text: "Uploading image... done\nRollout finished. Revision: %",
        stem: "rev-",
        questions: [
            "deploy @ revision",
            "What revision did we deploy to staging for @?",
            "@ staging deployment, which version was rolled out",
            "identifier of the latest successful @ staging rollout",
        ],
    },
    Fact {
        tool: "Edit",
        opening: "file_path: /repo/@/src/retry.rs\nold_string: Duration::from_millis(100)\nnew_string: // Back off between attempts.\nDuration::from_millis(%)",
        text: "The file has been updated.",
        stem: "",
        questions: [
            "@ retry.rs from_millis",
            "What did we change the retry duration to in @?",
            "new delay between retries of @",
            "@ retry backoff interval after our tweak",
        ],
    },
    Fact {
        tool: "",
        opening: "Should @ keep its queue in Redis or in Postgres?",
        text: "I'd go with Postgres. The jobs must commit together with the rows that they change, and a second store cannot give us that. The details are in ticket %.",
        stem: "OPS-",
        questions: [
            "@ queue Postgres",
            "Why did we choose Postgres for the @ queue?",
            "reason for not queueing @ jobs in Redis",
            "rationale behind the @ queue backend decision",
        ],
    },
    Fact {
        tool: "",
        opening: "The nightly export of @ is slow. Find out why.",
        text: "Found it. Each row triggers its own lookup, because the planner ignores the index %. A join brings it from 40 minutes to 50 seconds.",
        stem: "idx_",
        questions: [
            "@ nightly export slow",
            "Why was the nightly export of @ slow?",
            "what slowed down exporting in @ at night",
            "root cause of the sluggish @ export performance regression",
        ],
    },
    Fact {
        tool: "asked",
        opening: "Before I open the pull request for @: who should review it?",
        text: "ask %",
        stem: "dev",
        questions: [
            "@ pull request review",
            "Who did the user want to review the @ pull request?",
            "reviewer for the @ PR",
            "which colleague was nominated to review @ changes",
        ],
    },
    Fact {
        tool: "asked",
        opening: "The migration of @ is ready.",
        text: "Good. Never run migrations of @ against the shared cluster, only against the sandbox %.",
        stem: "box-",
        questions: [
            "@ migrations sandbox",
            "Where am I allowed to run the migrations of @?",
            "rule about migrating @ on the shared cluster",
            "user's restriction concerning @ schema migrations",
        ],
    },
];

const SERVICES: &str = "billing search gateway ledger catalog checkout mailer scheduler inventory \
    accounts reports payments shipping profiles metrics uploads";
