//! Cuts a DBC into statements, so that a fault in one costs only what that one describes.

/// A statement, with the lines that continue it.
pub(super) struct Statement<'a> {
    pub keyword: &'a str,
    pub line: usize,
    pub text: String,
}

impl Statement<'_> {
    /// A word after the keyword, counting from zero.
    pub fn word(&self, position: usize) -> &str {
        let mut words = self.text.split(|c: char| c.is_whitespace() || c == ':');
        words.by_ref().filter(|word| !word.is_empty()).nth(position + 1).unwrap_or_default()
    }
}

fn keyword(line: &str) -> Option<&str> {
    let word = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
    let is_keyword =
        word.ends_with('_') && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    // The list of symbols at the top has each keyword alone on a line.
    (is_keyword && line.len() > word.len()).then_some(word)
}

/// A line, cut after each semicolon that is outside its quotes.
fn parts(line: &str) -> impl Iterator<Item = &str> {
    let (mut is_quoted, is_comment) = (false, line.trim_start().starts_with("//"));
    let ends = line.split_inclusive(move |letter| {
        is_quoted ^= letter == '"';
        letter == ';' && !is_quoted && !is_comment
    });
    ends.map(str::trim)
}

pub(super) fn split(text: &str) -> Vec<Statement<'_>> {
    let (mut statements, mut is_in_text) = (Vec::<Statement>::new(), false);
    let lines = text.split("\r\n").flat_map(|part| part.split(['\n', '\r']));
    for (line, content) in
        (1..).zip(lines).flat_map(|(line, content)| parts(content).map(move |part| (line, part)))
    {
        // The signals of a message that is damaged or commented out must not join the one before.
        let is_spoilt = content.trim_start_matches(['/', ' ']).starts_with("BO_")
            && keyword(content).is_none()
            && content.contains(':');
        let content = if is_spoilt { "BO_ ? ?" } else { content };
        // A comment may quote a message, but one that is never closed ends at the next comment or attribute.
        let keyword = keyword(content).filter(|word| !is_in_text || !["BO_", "SG_"].contains(word));
        match (keyword, statements.last_mut()) {
            (Some(keyword), _) => {
                statements.push(Statement { keyword, line, text: content.into() });
                is_in_text = false;
            }
            (None, _) if content.starts_with("//") && !is_in_text => continue,
            (None, Some(last)) if !last.text.ends_with(';') => last.text.extend([" ", content]),
            (None, _) => continue,
        }
        let quotes = content.matches('"').count() - content.matches("\\\"").count();
        let is_comment = statements.last().is_some_and(|last| last.keyword == "CM_");
        is_in_text = is_comment && (is_in_text ^ (quotes % 2 == 1)) && !content.ends_with("\";");
    }
    statements
}
