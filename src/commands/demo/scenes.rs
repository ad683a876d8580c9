//! The scripted week.

pub struct Scene {
    pub start: Start,
    pub repository: &'static Repository,
    pub branch: &'static str,
    /// As the user has named the session.
    pub name: Option<&'static str>,
    /// The title of its handoff.
    pub outcome: &'static str,
    pub model: &'static str,
    /// A subagent's task, which comes after the first prompt's.
    pub subagent: Option<&'static str>,
    pub tasks: &'static [Task],
    /// The plan's limit is reached a few requests into the first task.
    pub overflows: bool,
}

pub struct Task {
    pub prompt: &'static str,
    /// The length of its tool loop.
    pub calls: usize,
    /// Minutes until the next prompt.
    pub then_away: u64,
}

#[derive(Clone, Copy)]
pub enum Start {
    Day {
        ago: i8,
        hour: i8,
    },
    /// The session is then left open.
    MinutesAgo(u64),
}

pub struct Repository {
    pub name: &'static str,
    pub files: [&'static str; 5],
    pub test: &'static str,
    pub error: &'static str,
    pub decision: &'static str,
}

pub static WEEK: [Scene; 10] = [
    Scene {
        start: Start::Day { ago: 6, hour: 9 },
        repository: &BILLING,
        branch: "ledger-schema",
        name: Some("invoice migration"),
        outcome: "Invoices are on the ledger schema, and backfilled",
        model: OPUS,
        subagent: Some("Find every query that reads the old invoice table"),
        overflows: false,
        tasks: &[
            task("Move invoices to the new ledger schema, one table at a time", 90, 80),
            task("Now backfill the old rows, in batches", 60, 0),
        ],
    },
    Scene {
        start: Start::Day { ago: 5, hour: 10 },
        repository: &STOREFRONT,
        branch: "checkout-form",
        name: None,
        outcome: "The checkout uses the new form library",
        model: OLDER_OPUS,
        subagent: None,
        overflows: false,
        tasks: &[task("Replace the checkout's form library and keep its tests green", 105, 0)],
    },
    Scene {
        start: Start::Day { ago: 4, hour: 14 },
        repository: &PLATFORM,
        branch: "main",
        name: None,
        outcome: "Fix the health check that rolled back the deploy",
        model: SONNET,
        subagent: None,
        overflows: true,
        tasks: &[
            task("Why did last night's deploy roll back?", 36, 95),
            task("Fix the health check, and add an alert for it", 18, 0),
        ],
    },
    Scene {
        start: Start::Day { ago: 3, hour: 9 },
        repository: &BILLING,
        branch: "proration",
        name: None,
        outcome: "Proration, with refunds and credit notes",
        model: OPUS,
        subagent: None,
        overflows: false,
        tasks: &[
            task("Add proration for plan changes in mid-cycle", 85, 70),
            task("Cover refunds and credit notes as well", 95, 0),
        ],
    },
    Scene {
        start: Start::Day { ago: 3, hour: 14 },
        repository: &STOREFRONT,
        branch: "image-pipeline",
        name: None,
        outcome: "Product images come in three sizes",
        model: CODEX_MODEL,
        subagent: None,
        overflows: false,
        tasks: &[task("Serve product images in three sizes, and keep the build green", 110, 0)],
    },
    Scene {
        start: Start::Day { ago: 2, hour: 9 },
        repository: &STOREFRONT,
        branch: "main",
        name: None,
        outcome: "Round the cart total once",
        model: SONNET,
        subagent: None,
        overflows: false,
        tasks: &[task("Fix the flaky cart total test", 14, 0)],
    },
    Scene {
        start: Start::Day { ago: 2, hour: 13 },
        repository: &PLATFORM,
        branch: "aws-provider",
        name: None,
        outcome: "Upgrade the AWS provider",
        model: OLDER_OPUS,
        subagent: Some("List the modules that pin the old provider"),
        overflows: false,
        tasks: &[task("Upgrade every Terraform module to the new AWS provider", 100, 0)],
    },
    Scene {
        start: Start::Day { ago: 1, hour: 9 },
        repository: &STOREFRONT,
        branch: "server-rendering",
        name: Some("server rendering"),
        outcome: "Product, search and category pages render on the server",
        model: OPUS,
        subagent: Some("Audit the product page for accessibility"),
        overflows: false,
        tasks: &[
            task("Move the product pages to server rendering", 130, 85),
            task("Do the same for search and the category pages", 130, 25),
            task("Measure it, and write up what changed", 70, 0),
        ],
    },
    Scene {
        start: Start::MinutesAgo(400),
        repository: &PLATFORM,
        branch: "namespaces",
        name: None,
        outcome: "One staging namespace for each team",
        model: OPUS,
        subagent: None,
        overflows: false,
        tasks: &[task("Split the staging cluster into one namespace for each team", 56, 0)],
    },
    Scene {
        start: Start::MinutesAgo(115),
        repository: &BILLING,
        branch: "webhooks",
        name: Some("webhook retries"),
        outcome: "Webhooks are idempotent and load-tested",
        model: OPUS,
        subagent: Some("Read the payment provider's retry rules"),
        overflows: false,
        tasks: &[
            task("Make webhook delivery idempotent, and retry with backoff", 70, 65),
            task("Add a dead-letter queue, with a command to replay it", 55, 0),
        ],
    },
];

/// The last session goes on with this while the dashboard is open, and then new ones do.
pub const LIVE: Task = task("Load-test the webhook worker and fix what breaks", 300, 0);

const fn task(prompt: &'static str, calls: usize, then_away: u64) -> Task {
    Task { prompt, calls, then_away }
}

/// A scene with this model is played by Codex.
pub const CODEX_MODEL: &str = "gpt-6.3-astra";
const OPUS: &str = "claude-opus-5-6";
const SONNET: &str = "claude-sonnet-5-6";
/// Its window is 200k.
const OLDER_OPUS: &str = "claude-opus-4-6";

static BILLING: Repository = Repository {
    name: "billing-service",
    files: [
        "src/invoice.rs",
        "src/ledger/entry.rs",
        "src/webhooks.rs",
        "migrations/0042_ledger.sql",
        "tests/billing.rs",
    ],
    test: "cargo test --workspace",
    error: "duplicate key value violates unique constraint \"ledger_entry_pkey\"",
    decision: "Amounts stay in integer cents, and are rounded once, on the invoice.",
};

static STOREFRONT: Repository = Repository {
    name: "storefront",
    files: [
        "app/checkout/page.tsx",
        "app/product/page.tsx",
        "lib/cart.ts",
        "components/Price.tsx",
        "e2e/checkout.spec.ts",
    ],
    test: "npm test",
    error: "Hydration failed because the server rendered text didn't match the client",
    decision: "Prices are formatted on the server, in the shop's locale.",
};

static PLATFORM: Repository = Repository {
    name: "platform",
    files: [
        "modules/network/main.tf",
        "modules/cluster/nodes.tf",
        "charts/api/values.yaml",
        "envs/staging/main.tf",
        "docs/runbook.md",
    ],
    test: "terraform plan",
    error: "Readiness probe failed: context deadline exceeded",
    decision: "Staging changes first. Nothing is applied to production.",
};
