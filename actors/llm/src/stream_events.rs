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

/// The wire formats that [`read_stream`] knows.
#[cfg(any(test, fuzzing))]
pub const WIRE_FORMATS: [&str; 4] = ["anthropic", "openai", "ollama", "responses"];

/// Parses a stream offline, for tests and fuzzing. Returns the text and each call's name and input.
#[cfg(any(test, fuzzing))]
pub fn read_stream<'a>(wire_format: &str, chunks: impl Iterator<Item = &'a [u8]>) -> Option<String> {
    let wire_format: &dyn crate::wire_format::WireFormat = match wire_format {
        "anthropic" => &crate::wire_format::Anthropic,
        "ollama" => &crate::wire_format::Ollama,
        "responses" => &crate::wire_format::Responses,
        _ => &crate::wire_format::ChatCompletions,
    };
    let (mut splitter, mut partial) =
        (EventSplitter::default(), crate::completion_builder::CompletionBuilder::default());
    for chunk in chunks.chain([&b"\n"[..]]) {
        let apply_event = |event: &[u8]| {
            serde_json::from_slice(event).map(|event| wire_format.apply_event(&event, &mut partial))
        };
        splitter.feed(chunk, apply_event).ok()?;
        crate::thinking_tags::streamable_text(&partial.text);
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
    use super::*;

    const STREAMS: [&[u8]; 4] = [
        include_bytes!("../tests/streams/anthropic"),
        include_bytes!("../tests/streams/openai"),
        include_bytes!("../tests/streams/ollama"),
        include_bytes!("../tests/streams/responses"),
    ];

    #[test]
    fn a_stream_reads_the_same_however_it_is_cut_and_no_damage_panics() {
        let mut random = fastrand::Rng::with_seed(5);
        for (provider, stream) in WIRE_FORMATS.into_iter().zip(STREAMS) {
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
