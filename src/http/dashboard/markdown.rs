//! Shows a model's Markdown. HTML in it stays text, no picture is loaded, and only web links are links.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

pub(super) fn markdown(text: &str) -> Markup {
    let mut is_link_open = false;
    let events =
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).filter_map(|event| {
            Some(match event {
                Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
                Event::SoftBreak => Event::HardBreak,
                // A reply's headings would upset the page's own.
                Event::Start(Tag::Heading { .. } | Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
                Event::End(TagEnd::Heading(_) | TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
                // An alignment would be an inline style, which the content security policy forbids.
                Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
                Event::Start(Tag::Link { ref dest_url, .. })
                    if dest_url.starts_with("https://") || dest_url.starts_with("http://") =>
                {
                    is_link_open = true;
                    event
                }
                Event::End(TagEnd::Link) if std::mem::take(&mut is_link_open) => event,
                Event::Start(Tag::Link { .. } | Tag::Image { .. })
                | Event::End(TagEnd::Link | TagEnd::Image) => return None,
                other => other,
            })
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    PreEscaped(html)
}

#[cfg(test)]
mod tests {
    use super::markdown;

    #[test]
    fn only_harmless_markup_comes_out() {
        for (text, html) in [
            ("**on** <b>x</b>", "<p><strong>on</strong> &lt;b&gt;x&lt;/b&gt;</p>\n"),
            ("<script>x</script>", "<p>&lt;script&gt;x&lt;/script&gt;</p>\n"),
            ("[a](javascript:x) [b](approvals) ![c](https://example.com/c.png)", "<p>a b c</p>\n"),
            ("[a](https://example.com/\"x)", "<p><a href=\"https://example.com/%22x\">a</a></p>\n"),
        ] {
            assert_eq!(markdown(text).0, html);
        }
    }
}
