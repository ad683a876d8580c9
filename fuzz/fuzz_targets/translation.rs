//! A request, a NUL, and a secondary's reply. Whatever is made of either must be JSON.

#![no_main]

use bytes::Bytes;
use serde::de::IgnoredAny;
use claude::secondary::{Protocol, ProviderQuirks, Recipient, Translator, translate};
use client::overflow::ReplyReader;
use config::overflow::Provider;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut parts = data.splitn(2, |byte| *byte == 0);
    let (request, reply) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    for (protocol, model, provider) in [
        (Protocol::Chat, "m", None),
        (Protocol::Chat, "m", Some(Provider::Gemini)),
        (Protocol::Chat, "m", Some(Provider::Mistral)),
        (Protocol::Messages, "m", None),
        (Protocol::Messages, "claude", None),
    ] {
        let (quirks, originals) = (&ProviderQuirks::of(provider), &|_: &_| None);
        let to = Recipient { protocol, model, window: 100_000, quirks, originals };
        let Ok(translated) = translate(Bytes::copy_from_slice(request), to) else { return };
        serde_json::from_slice::<IgnoredAny>(&translated.body).unwrap();

        let streams = translated.sent.streams;
        let mut translator = Translator::new(Some(translated.sent));
        if reply
            .chunks(50)
            .try_for_each(|chunk| translator.push(chunk))
            .and_then(|()| translator.end())
            .is_ok()
        {
            let is_json = |json: &[u8]| _ = serde_json::from_slice::<IgnoredAny>(json).unwrap();
            match streams {
                true => wire::sse::Reader::default().push(&translator.take(), is_json),
                false => is_json(&translator.take()),
            }
        }
    }
});
