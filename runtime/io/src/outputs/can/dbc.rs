//! The DBC of the frame.

use onset::{BACKGROUND, Manifest};

use super::Id;
use super::layout::{AMBIGUOUS, HEALTH, SIGNALS, Signal, numbers};
use crate::Result;

/// The DBC of what a [`Sender`](super::Sender) sends for this model, in the Latin-1 that tools expect.
pub fn dbc(manifest: &Manifest, id: Id) -> Result<Vec<u8>> {
    let id = id.word();
    let mut text =
        format!("VERSION \"\"\n\nNS_ :\n\nBS_:\n\nBU_: Onset\n\nBO_ {id} OnsetStatus: 8 Onset\n");
    let mut start = 0;
    for Signal { name, bits, factor, unit, .. } in SIGNALS {
        let most = (f64::from((1 << bits) - 1) * factor) as f32;
        text += &format!(
            " SG_ {name} : {start}|{bits}@1+ ({factor},0) [0|{most}] \"{unit}\" Vector__XXX\n"
        );
        start += bits;
    }
    text += "\n";
    for Signal { name, comment, .. } in SIGNALS {
        text += &format!("CM_ SG_ {id} {name} \"{comment}\";\n");
    }
    let period = manifest.framing.period / 1_000_000;
    text += "BA_DEF_ BO_ \"GenMsgCycleTime\" INT 0 3600000;\nBA_DEF_DEF_ \"GenMsgCycleTime\" 0;\n";
    text += &format!("BA_ \"GenMsgCycleTime\" BO_ {id} {period};\n");

    text += &format!("VAL_ {id} Action 0 \"{BACKGROUND}\"");
    for (number, class) in numbers(&manifest.classes)?.into_iter().zip(&manifest.classes) {
        if number != 0 {
            text += &format!(" {number} \"{}\"", plain(class));
        }
    }
    text += &format!(" {AMBIGUOUS} \"ambiguous\" ;\nVAL_ {id} Health");
    for (number, name) in HEALTH.iter().enumerate() {
        text += &format!(" {number} \"{name}\"");
    }
    text += " ;\n";
    Ok(text.chars().map(|letter| letter as u8).collect())
}

/// Tools agree on no escapes, so what could end a string or a statement is spelt as its code point.
fn plain(name: &str) -> String {
    let spell = |letter: char| match letter {
        ' '..='~' | '\u{A0}'..='\u{FF}' if !"\"\\;".contains(letter) => letter.to_string(),
        _ => format!("<U+{:04X}>", u32::from(letter)),
    };
    name.chars().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use onset::{Precision, Shape};

    use super::*;
    use crate::can::Database;

    #[test]
    fn any_class_name_stays_one_value() {
        let mut manifest = Manifest::for_shape(Shape::sensor(), Precision::F32);
        manifest.classes = ["a\" 7 \"b;\\", "Überholen", "左"].map(String::from).into();
        let text = dbc(&manifest, "0x18FF0A80".parse().unwrap()).unwrap();
        let database = Database::parse("onset.dbc", &text).unwrap();
        let mut names: Vec<_> =
            database.messages[0].fields[0].choices.iter().map(|choice| &choice.1[..]).collect();
        names.sort();
        let quoted = "a<U+0022> 7 <U+0022>b<U+003B><U+005C>";
        assert_eq!(names, ["<U+5DE6>", quoted, "ambiguous", "background", "Überholen"]);
    }
}
