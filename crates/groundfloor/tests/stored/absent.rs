//! Stands where a model would, behind a journal that should hold every answer.

use groundfloor_core::*;

pub struct Absent {
    pub window: usize,
}

fn unrecorded<T>() -> Result<T, Error> {
    Err(Error::Backend("the journal holds no answer to this prompt".into()))
}

impl Backend for Absent {
    fn window(&self) -> usize {
        self.window
    }

    fn count_prompt(&self, _: &Prompt) -> Result<usize, Error> {
        unrecorded()
    }

    fn count_text(&self, text: &str) -> usize {
        estimate_tokens(text)
    }

    fn generate(&self, _: &Generation, _: &Cancel, _: &mut dyn FnMut(&str)) -> Result<Generated, Error> {
        unrecorded()
    }

    fn score(&self, _: &Prompt, _: &[Choice], _: f32, _: &Cancel) -> Result<Scored<Vec<f32>>, Error> {
        unrecorded()
    }

    fn state(&self, _: &Prompt, _: &Cancel) -> Result<Scored<Vec<f32>>, Error> {
        unrecorded()
    }
}

impl Embedder for Absent {
    fn embed(&self, _: &[&str], _: &Cancel) -> Result<Vec<Vec<f32>>, Error> {
        unrecorded()
    }

    fn count(&self, _: &str) -> Option<usize> {
        None
    }
}
