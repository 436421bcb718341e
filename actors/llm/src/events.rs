//! Splits a stream into events. In server-sent events and in JSON lines alike, a line of JSON is one.

#[derive(Default)]
pub(crate) struct EventSplitter {
    partial_line: Vec<u8>,
}

impl EventSplitter {
    /// Passes on each event that these bytes complete. A newline completes the last.
    pub(crate) fn feed<E>(
        &mut self,
        bytes: &[u8],
        mut on_event: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.partial_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                let event =
                    self.partial_line.strip_prefix(b"data:").unwrap_or(&self.partial_line).trim_ascii();
                if event.starts_with(b"{") {
                    on_event(event)?;
                }
                self.partial_line.clear();
            }
        }
        Ok(())
    }
}

/// Parses a stream offline, for tests and fuzzing. Returns the text and each call's name and input.
#[cfg(any(test, fuzzing))]
pub fn read_stream<'a>(
    provider: caesar_config::settings::Provider,
    chunks: impl Iterator<Item = &'a [u8]>,
) -> Option<String> {
    let (mut events, mut partial) = (EventSplitter::default(), crate::partial::PartialCompletion::default());
    for chunk in chunks.chain([&b"\n"[..]]) {
        let apply_event = |event: &[u8]| {
            serde_json::from_slice(event)
                .map(|event| crate::dialect::of(provider).apply_event(&event, &mut partial))
        };
        events.feed(chunk, apply_event).ok()?;
        crate::model_text::streamable_text(&partial.text);
    }
    let schema = serde_json::json!({"properties": {"n": {"type": "number"}, "ids": {"type": "array"}}});
    let tools = [crate::ToolDefinition { name: "t", description: "", input_schema: &schema }];
    let message = partial.finish(String::new(), &tools).ok()?.message;
    Some(
        message
            .tool_uses
            .iter()
            .fold(message.content, |text, call| format!("{text} {}{}", call.name, call.input)),
    )
}

#[cfg(test)]
mod tests {
    use caesar_config::settings::Provider;

    use super::*;

    const STREAMS: [(Provider, &[u8]); 3] = [
        (Provider::Anthropic, include_bytes!("../tests/streams/anthropic")),
        (Provider::OpenAi, include_bytes!("../tests/streams/openai")),
        (Provider::Ollama, include_bytes!("../tests/streams/ollama")),
    ];

    #[test]
    fn a_stream_reads_the_same_however_it_is_cut_and_no_damage_panics() {
        let mut random = fastrand::Rng::with_seed(5);
        for (provider, stream) in STREAMS {
            for size in 1..=stream.len() {
                assert_eq!(
                    read_stream(provider, stream.chunks(size)).unwrap(),
                    r#"Café t{"n":1}"#,
                    "{provider}"
                );
            }
            for _ in 0..1000 {
                let mut damaged = stream.to_vec();
                damaged[random.usize(..stream.len())] = stream[random.usize(..stream.len())];
                assert_eq!(
                    read_stream(provider, damaged.chunks(7)),
                    read_stream(provider, damaged.chunks(999))
                );
            }
        }
    }
}
