//! Calibration files, and those that ship.

use std::path::Path;

use groundfloor_core::{Calibration, Question};
use groundfloor_files::write_atomically;
use groundfloor_models::{PRESETS, Preset};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::files::{self, FileError};

/// Format 2 added the threshold, and format 3 the recipe.
const VERSION: u32 = 3;
const WITHOUT_LOGITS: &str = include_str!("../calibrations/no-logits.json");
const OF_PRESETS: [&str; 2] =
    [include_str!("../calibrations/smollm3-3b.json"), include_str!("../calibrations/smollm2-1.7b.json")];

/// Heads, and the weights that they were fitted on.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibrationFile {
    groundfloor_calibration: u32,
    model: String,
    weights: String,
    /// A hash of the prompts and signals that the heads were fitted under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    recipe: Option<String>,
    /// Heads in the file whose questions are no longer asked.
    #[serde(skip)]
    unused_heads: Vec<String>,
    /// Replies with less confidence than this climb.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f32>,
    pub heads: Calibration,
}

/// A model's name, and the fingerprint of its weights.
#[derive(Clone, Debug)]
pub struct Identity {
    pub name: String,
    pub weights: String,
}

impl CalibrationFile {
    pub fn new(model: &Identity, heads: Calibration, threshold: Option<f32>) -> Self {
        Self {
            groundfloor_calibration: VERSION,
            model: model.name.clone(),
            weights: model.weights.clone(),
            recipe: Some(recipe()),
            unused_heads: Vec::new(),
            threshold,
            heads,
        }
    }

    pub fn read(path: &Path) -> Result<Self, FileError> {
        files::read(path, Self::parse)
    }

    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            groundfloor_calibration: u32,
        }
        let damaged = |error| format!("it is not a calibration file, or is damaged: {error}");
        match serde_json::from_str::<Versioned>(text).map_err(damaged)?.groundfloor_calibration {
            1..=VERSION => Self::with_known_heads(text).map_err(damaged),
            other => {
                Err(format!("it has format {other}, and this groundfloor reads up to {VERSION}; upgrade groundfloor"))
            }
        }
    }

    fn with_known_heads(text: &str) -> serde_json::Result<Self> {
        let (mut json, mut unused_heads) = (serde_json::from_str::<Value>(text)?, Vec::new());
        if let Some(heads) = json.get_mut("heads").and_then(Value::as_object_mut) {
            let is_known = |name: &String| serde_json::from_value::<Question>(name.as_str().into()).is_ok();
            unused_heads.extend(heads.keys().filter(|name| !is_known(name)).cloned());
            heads.retain(|name, _| is_known(name));
        }
        Ok(Self { unused_heads, ..serde_json::from_value(json)? })
    }

    /// What a user should know about using this file with this build.
    fn cautions(&self) -> Vec<String> {
        let mut cautions = Vec::new();
        if !self.unused_heads.is_empty() {
            cautions.push(format!("these heads are not used: {}", self.unused_heads.join(", ")));
        }
        if self.recipe.as_ref().is_some_and(|fitted_under| *fitted_under != recipe()) {
            cautions.push("it was fitted under other prompts; run `groundfloor calibrate` again".into());
        }
        cautions
    }

    /// The file appears whole or not at all.
    pub fn write(&self, path: &Path) -> Result<(), FileError> {
        let json = serde_json::to_vec(self).map_err(|error| FileError::new(path, error))?;
        write_atomically(path, &[&json, b"\n"]).map_err(|error| FileError::new(path, error))
    }

    /// The given file, if it was fitted on this model's weights, or else what ships for such a model.
    pub(crate) fn choose(given: Option<(Self, &Path)>, model: &Identity, reads: Reads) -> Result<Self, FileError> {
        let Some((file, path)) = given else { return Ok(shipped(model, reads)) };
        if file.weights == model.weights {
            file.cautions().iter().for_each(|caution| tracing::warn!("{}: {caution}", path.display()));
            return Ok(file);
        }
        let (fitted, given) =
            (format!("{} ({})", file.model, file.weights), format!("{} ({})", model.name, model.weights));
        Err(FileError::new(
            path,
            format!("it was fitted on {fitted}, not on {given}; run `groundfloor calibrate` again"),
        ))
    }
}

fn recipe() -> String {
    format!("{:016x}", xxh3_64(groundfloor_core::recipe().as_bytes()))
}

/// What the heads of a model can read.
#[derive(Clone, Copy)]
pub(crate) enum Reads {
    /// The logits of this preset's checkpoint, or of weights that are no preset's.
    Logits(Option<&'static Preset>),
    /// Only words and the retriever's vectors, so that all such models can share their heads.
    Words,
}

/// The preset whose shipped heads were fitted on a file with this very fingerprint.
pub(crate) fn preset_with_weights(weights: &str) -> Option<&'static Preset> {
    let file = OF_PRESETS.into_iter().map(parse_shipped).find(|file| file.weights == weights)?;
    PRESETS.iter().find(|preset| preset.name == file.model)
}

fn shipped(model: &Identity, reads: Reads) -> CalibrationFile {
    let own = match reads {
        Reads::Words => Some(parse_shipped(WITHOUT_LOGITS)),
        Reads::Logits(Some(preset)) => OF_PRESETS.into_iter().map(parse_shipped).find(|file| file.model == preset.name),
        Reads::Logits(None) => None,
    };
    own.unwrap_or_else(|| CalibrationFile::new(model, Calibration::default(), None))
}

fn parse_shipped(text: &str) -> CalibrationFile {
    CalibrationFile::parse(text).expect("the shipped calibrations are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heads_follow_the_weights_and_never_the_name() {
        for file in OF_PRESETS.map(parse_shipped) {
            let preset = preset_with_weights(&file.weights);
            assert!(preset.unwrap().template.is_some(), "heads belong to one prompt");
            let renamed = Identity { name: "mine".into(), weights: "another quantization".into() };
            assert_eq!(shipped(&renamed, Reads::Logits(preset)).heads, file.heads);

            let namesake = Identity { name: file.model, weights: "a fine-tune".into() };
            let heads = shipped(&namesake, Reads::Logits(preset_with_weights(&namesake.weights))).heads;
            assert_eq!(heads, Calibration::default());
        }
    }

    #[test]
    fn a_head_that_is_not_asked_and_other_prompts_are_named_and_the_rest_is_used() {
        let head = r#"{"bias":1.5,"signals":{},"states":{}}"#;
        let own = format!(r#""model":"m","weights":"w","threshold":0.8,"heads":{{"fits":{head},"retired":{head}}}"#);
        let file = CalibrationFile::parse(&format!(r#"{{"groundfloor_calibration":2,{own}}}"#)).unwrap();
        assert_eq!(serde_json::to_string(&file.heads).unwrap(), format!(r#"{{"fits":{head}}}"#));
        assert_eq!((file.threshold, file.cautions()), (Some(0.8), vec!["these heads are not used: retired".into()]));

        let fresh = CalibrationFile::new(&Identity { name: "m".into(), weights: "w".into() }, file.heads, None);
        let text = serde_json::to_string(&fresh).unwrap();
        assert_eq!(CalibrationFile::parse(&text).unwrap().cautions(), [""; 0]);
        assert!(CalibrationFile::parse(&text.replace(&recipe(), "0")).unwrap().cautions()[0].contains("other prompts"));
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let error = CalibrationFile::parse(r#"{"groundfloor_calibration": 4, "heads": 5}"#).err().unwrap();
        assert!(error.contains("format 4"), "{error}");
    }
}
