//! The `[models]` settings, laid over the built-in table of windows and prices.

mod prices;
mod table;

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::units::{Dollars, Tokens};
pub use prices::{ModelWeights, Premium, Prices, Surcharge, Tier, TierFactors};
use table::{GENERATED, OVERRIDES};

/// The user's entries, by model id.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Models(BTreeMap<String, Entry>);

impl Models {
    /// What is known of a model, under any spelling of its id. `long_context` says that the request
    /// carries the `context-1m` beta, for which a `[1m]` after the id also stands.
    ///
    /// A model with no listed window has 1M, as Claude Code assumes, until an error says less.
    pub fn get(&self, id: &str, long_context: bool) -> Model {
        self.look_up(id, long_context, LONG_WINDOW)
    }

    /// Looks up a secondary's model. One with no listed window gets 200k, since some vendors cut
    /// a prompt that is too long without an error.
    ///
    /// The table lists a preset's own models for that preset alone: the same open weights have
    /// other windows and prices at other hosts.
    pub fn get_at_secondary(&self, id: &str, preset: Option<&str>) -> Model {
        self.resolve(id, preset, false, SHORT_WINDOW)
    }

    /// Looks up a model. One with no listed window gets `unlisted_window`.
    pub fn look_up(&self, id: &str, long_context: bool, unlisted_window: u64) -> Model {
        self.resolve(id, None, long_context, unlisted_window)
    }

    fn resolve(
        &self,
        id: &str,
        preset: Option<&str>,
        long_context: bool,
        unlisted_window: u64,
    ) -> Model {
        let id = id.trim().to_lowercase();
        let (id, long_context) =
            id.strip_suffix("[1m]").map_or((&*id, long_context), |id| (id, true));
        let name = plain_name(id);
        let other_spelling = || {
            // An entry that names a provider or a date is for that spelling alone.
            self.0.iter().find(|(key, _)| {
                let key = key.trim_end_matches("[1m]").replace('.', "-");
                key == name || key == id.replace('.', "-")
            })
        };
        let at_preset = preset.map(|preset| format!("{preset}/{name}")).filter(|it| is_listed(it));
        let listed = at_preset.as_ref().unwrap_or(&name);
        let entries = [
            self.0.get(id),
            other_spelling().map(|found| found.1),
            OVERRIDES.get(listed),
            GENERATED.get(listed),
        ];
        let entries = || entries.into_iter().flatten();

        let window = entries()
            .find_map(|entry| entry.long_window.filter(|_| long_context).or(entry.window))
            .map_or(if long_context { LONG_WINDOW } else { unlisted_window }, |window| window.0);
        // Cache prices that an entry leaves out follow its own input price, not an earlier one's.
        let priced = entries().position(|entry| entry.input.is_some()).map_or(0, |at| at + 1);
        let prices = entries().find_map(|entry| entry.input).and_then(|Dollars(input)| {
            let of_cache = |price: fn(&Entry) -> Option<Dollars>, times_input: f64| {
                entries().take(priced).find_map(price).map_or(input * times_input, |price| price.0)
            };
            let prices = Prices {
                input,
                output: entries().find_map(|entry| entry.output)?.0,
                cache_read: of_cache(|entry| entry.cache_read, 0.1),
                cache_write_5m: of_cache(|entry| entry.cache_write_5m, 1.25),
                cache_write_1h: of_cache(|entry| entry.cache_write_1h, 2.0),
                surcharge: entries().find_map(|entry| entry.surcharge),
                tiers: entries().find_map(|entry| entry.tiers).unwrap_or_default(),
                on_plan: ModelWeights::EVEN,
            };
            let on_plan = if name.starts_with("gpt-") {
                ModelWeights::as_priced(&prices)
            } else {
                prices.on_plan
            };
            Some(Prices { on_plan, ..prices })
        });
        Model { window, prices }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Model {
    pub window: u64,
    /// `None` for a model whose prices are unknown. No dollar figure is then shown.
    pub prices: Option<Prices>,
}

impl Model {
    /// The same model, as a request with `premium` pays for it.
    pub fn with_premium(self, premium: Premium) -> Self {
        Self { prices: self.prices.map(|prices| prices.with_premium(premium)), ..self }
    }

    /// The same model, as a request that is served at `tier` pays for it.
    pub fn at_tier(self, tier: Tier) -> Self {
        Self { prices: self.prices.map(|prices| prices.at_tier(tier)), ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    #[serde(deserialize_with = "window")]
    window: Option<Tokens>,
    /// The window with the `context-1m` beta.
    #[serde(deserialize_with = "window")]
    long_window: Option<Tokens>,
    input: Option<Dollars>,
    output: Option<Dollars>,
    cache_read: Option<Dollars>,
    cache_write_5m: Option<Dollars>,
    cache_write_1h: Option<Dollars>,
    surcharge: Option<Surcharge>,
    tiers: Option<TierFactors>,
}

/// Reads a window's size, and catches a forgotten `k`.
pub fn parse_window(text: &str) -> Result<Tokens, String> {
    text.parse().ok().filter(|window| *window >= SMALLEST_WINDOW).ok_or_else(|| {
        format!("`{text}` is not a window: write at least {SMALLEST_WINDOW} tokens, as in \"200k\"")
    })
}

pub(crate) fn window<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Tokens>, D::Error> {
    let Tokens(count) = Tokens::deserialize(deserializer)?;
    parse_window(&count.to_string()).map(Some).map_err(de::Error::custom)
}

/// Whether the built-in table has a model of this [plain name](plain_name).
pub fn is_listed(name: &str) -> bool {
    OVERRIDES.get(name).or(GENERATED.get(name)).is_some()
}

/// `us.anthropic.claude-opus-4-5-20251101-v1:0` and `anthropic/claude-opus-4.5` both become
/// `claude-opus-4-5`, and `openai/gpt-5.5-2026-04-23` becomes `gpt-5-5`.
pub fn plain_name(id: &str) -> String {
    // Other vendors host OpenAI's open models, each with its own window and prices.
    let start = id.rfind("claude-").or(id.rfind("gpt-").filter(|_| !id.contains("gpt-oss")));
    let Some(start) = start else { return id.replace('.', "-") };
    let name = id[start..].split(['@', ':']).next().unwrap_or_default().replace('.', "-");
    let words: Vec<_> = name.split('-').collect();
    let is_number = |word: &str, length| word.len() == length && is_digits(word);
    let mut words = &words[..];
    loop {
        words = match words {
            [rest @ .., year, month, day]
                if is_number(year, 4) && is_number(month, 2) && is_number(day, 2) =>
            {
                rest
            }
            [rest @ .., "latest" | "0"] => rest,
            [rest @ .., last]
                if is_number(last, 8) || last.strip_prefix('v').is_some_and(is_digits) =>
            {
                rest
            }
            _ => return words.join("-"),
        };
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

const SHORT_WINDOW: u64 = 200_000;
const LONG_WINDOW: u64 = 1_000_000;
const SMALLEST_WINDOW: Tokens = Tokens(2_000);

#[cfg(test)]
mod tests {
    use super::*;

    fn models(text: &str) -> Models {
        toml_edit::de::from_str(text).unwrap()
    }

    #[test]
    fn every_spelling_of_an_id_finds_its_model() {
        let plain = Models::default().get("claude-opus-4-5", false);
        assert_eq!(plain.prices.unwrap().cache_write_1h, 10.0);
        for id in [
            "claude-opus-4-5-20251101",
            " Claude-Opus-4-5-latest",
            "us.anthropic.claude-opus-4-5-20251101-v1:0",
            "claude-opus-4-5@20251101",
            "anthropic/claude-opus-4.5",
        ] {
            assert_eq!(Models::default().get(id, false), plain, "{id}");
        }
        assert_eq!(Models::default().get("claude-opus-4-0", false).prices.unwrap().input, 15.0);
    }

    #[test]
    fn a_later_version_is_not_priced_as_an_earlier_one() {
        for id in ["claude-opus-5-9", "claude-opus-4-10", "gpt-5.10", "gpt-5.10-codex", "gpt-5.50"]
        {
            assert_eq!(Models::default().get(id, false).prices, None, "{id}");
        }
    }

    #[test]
    fn every_model_that_an_agent_lists_or_has_listed_is_priced() {
        let codex = "gpt-6.3-astra gpt-6.2-astra gpt-6-astra gpt-6-sol gpt-6-luna gpt-5.6-sol \
            gpt-5.6-terra gpt-5.6-luna gpt-5.5 gpt-daybreak-blue-latest codex-auto-review gpt-5.4 \
            gpt-5.4-mini gpt-5.3-codex gpt-5.2 gpt-5.2-codex gpt-5.1 gpt-5.1-codex \
            gpt-5.1-codex-max gpt-5.1-codex-mini gpt-5 gpt-5-codex openai/gpt-5.5-2026-04-23";
        let older_claude = "claude-3-haiku-20240307 claude-3-sonnet-20240229 claude-3-opus-latest \
            claude-3-5-haiku-20241022 claude-3-5-sonnet-v2@20241022 claude-3-7-sonnet-20250219 \
            claude-sonnet-4-20250514 claude-sonnet-4-5 claude-sonnet-4-6 claude-haiku-4-5 \
            claude-opus-4-20250514 claude-opus-4-1-20250805 claude-opus-4-5 claude-opus-4-6";
        let newer_claude = "claude-opus-4-7 claude-opus-4-8 claude-opus-5 claude-opus-5-5 \
            claude-opus-5-6 claude-sonnet-5 claude-sonnet-5-5 claude-sonnet-5-6 claude-haiku-5-5 \
            claude-fable-5 claude-fable-5-1 claude-fable-5-2 claude-mythos-preview \
            claude-mythos-5 claude-mythos-5-1 claude-mythos-5-2";
        for (ids, window) in [
            (codex, 272_000),
            ("gpt-6.2-sol gpt-6.1-sol gpt-6.1-terra", 500_000),
            ("gpt-daybreak-red-latest", 372_000),
            (older_claude, 200_000),
            (newer_claude, 1_000_000),
        ] {
            for id in ids.split_whitespace() {
                let model = Models::default().look_up(id, false, 0);
                assert_eq!((model.window, model.prices.is_some()), (window, true), "{id}");
            }
        }
    }

    #[test]
    fn a_model_with_no_fee_for_cache_writes_is_charged_none() {
        let prices = Models::default().get("gpt-5.5", false).prices.unwrap();
        assert_eq!([prices.input, prices.cache_write_5m, prices.cache_write_1h], [5.0; 3]);
    }

    #[test]
    fn an_open_model_has_one_hosts_prices_at_that_host_alone() {
        for id in ["zai-org/GLM-5.3", "openai/gpt-oss-120b"] {
            let at = |preset| Models::default().get_at_secondary(id, preset).prices.is_some();
            assert_eq!([Some("together"), Some("mistral"), None].map(at), [true, false, false]);
        }
    }

    #[test]
    fn an_unlisted_model_has_the_long_window_except_at_another_vendor() {
        assert_eq!(Models::default().get("claude-opus-5-9", false).window, 1_000_000);
        assert_eq!(Models::default().get_at_secondary("some/model", None).window, 200_000);
    }

    #[test]
    fn premiums_multiply() {
        let prices = Models::default().get("claude-opus-5-6", false).prices.unwrap();
        let both = prices.with_premium(Premium { fast: true, us_only: true });
        assert_eq!([both.input, both.output, both.cache_write_1h], [8.8, 44.0, 17.6]);
        assert_eq!(prices.with_premium(Premium::default()), prices);
    }

    #[test]
    fn a_chatgpt_plan_counts_tokens_as_each_models_prices_do_with_no_fee_for_writes() {
        let weights = crate::plan::Plan::default().at_api_rates().weights();
        for (id, tier, expected) in [
            ("gpt-6.2-sol", Tier::Standard, [2.0, 0.1, 2.0, 10.0]),
            ("gpt-6-astra", Tier::Standard, [10.0, 1.0, 10.0, 50.0]),
            ("gpt-6-astra", Tier::Fast, [25.0, 2.5, 25.0, 125.0]),
        ] {
            let list = Models::default().get(id, false).at_tier(tier).prices.unwrap();
            let Prices { input, cache_read, cache_write_5m, output, .. } = weights.apply(list);
            assert_eq!([input, cache_read, cache_write_5m, output], expected, "{id}");
        }
    }

    #[test]
    fn a_long_window_needs_the_beta_and_a_model_that_has_one() {
        let window = |id, beta| Models::default().get(id, beta).window;
        assert_eq!(window("claude-sonnet-4-6", false), 200_000);
        assert_eq!(window("claude-sonnet-4-6", true), 1_000_000);
        assert_eq!(window("claude-sonnet-4-6[1m]", false), 1_000_000);
        for id in ["claude-haiku-4-5", "claude-sonnet-4-5", "claude-sonnet-4"] {
            assert_eq!(window(id, true), 200_000);
        }
        assert_eq!(window("claude-opus-5-6", false), 1_000_000);
    }

    #[test]
    fn an_override_changes_only_what_it_names() {
        let model =
            models("[claude-sonnet-4-6]\nwindow = '50k'").get("claude-sonnet-4-6[1m]", true);
        assert_eq!((model.window, model.prices.unwrap().output), (50_000, 15.0));

        let discounted =
            models("[claude-opus-5-5]\ninput = 2").get("claude-opus-5-5-20260901", false);
        let prices = discounted.prices.unwrap();
        assert_eq!((prices.cache_write_1h, prices.output), (4.0, 20.0));

        let own =
            models("['some/model-1.5']\ninput = 1\noutput = '$3'").get("Some/Model-1.5", false);
        assert_eq!(own.prices.unwrap().output, 3.0);
    }

    #[test]
    fn nonsense_is_refused() {
        for entry in ["window = 200", "input = -1", "input = nan", "windw = '1M'", "tiers.fast = 0"]
        {
            assert!(
                toml_edit::de::from_str::<Models>(&format!("[m]\n{entry}")).is_err(),
                "{entry}"
            );
        }
    }
}
