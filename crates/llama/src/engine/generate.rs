//! One generation: what may be written, and which of it is text and which a call.

use std::ops::ControlFlow;

use groundfloor_core::{Cancel, Error, Generated, Generation, Next, Output, Scored, StopFilter};

use super::Engine;
use crate::decode::Decoding;
use crate::grammar::Frame;

impl Engine {
    pub(super) fn write(
        &self,
        &Generation { prompt, output, sampling, max_tokens, stop }: &Generation,
        cancel: &Cancel,
        on_text: &mut dyn FnMut(&str),
    ) -> Result<Generated, Error> {
        if let Some((token, _)) = sampling.logit_bias.iter().find(|(token, _)| *token as usize >= self.vocab.size()) {
            return Err(Error::invalid("logit_bias", format!("this model has no token {token}")));
        }
        let tokens = self.tokenize(prompt)?;
        let syntax = self.chat.syntax();
        let frame = matches!(prompt.next, Next::Arguments(_)).then(|| Frame {
            before: &syntax.middle[syntax.middle.trim_end().len()..],
            after: self.vocab.before_marker(&syntax.close),
        });
        let mut decoding = Decoding {
            vocab: &self.vocab,
            prompt: tokens.clone(),
            guide: None,
            sampling,
            limit: self.window.saturating_sub(tokens.len()).min(max_tokens.unwrap_or(usize::MAX)),
            banned: Vec::new(),
            banned_first: Vec::new(),
        };
        match output {
            Output::Json(schema) => decoding.guide = Some(self.grammars.guide(schema, frame.as_ref())?),
            Output::Text => {
                decoding.banned =
                    [self.vocab.controls(), &self.vocab.markers_in(&format!("{}<think>", syntax.open))].concat();
                decoding.banned_first.extend(self.call_token(&tokens, prompt)?.filter(|_| !prompt.cards.is_empty()));
            }
            Output::Free => {}
        }

        let could_call = !matches!(output, Output::Json(_)) && !prompt.cards.is_empty();
        let mut filter = StopFilter::new(stop.iter().map(String::as_str).chain(could_call.then(|| syntax.marker())));
        let mut bytes = self.chat.opening(&prompt.next, &|text| text.into()).into_bytes();
        let mut text = String::new();
        let in_call = matches!(prompt.next, Next::Name | Next::Arguments(_));
        let mut send = |piece: String| {
            if !in_call && !piece.is_empty() {
                on_text(&piece);
            }
            text += &piece;
        };
        let Scored { value: mut decoded, cost } = self.run((prompt, &tokens), 1, cancel, |reader| {
            decoding.run(reader, cancel, |piece| {
                bytes.extend(piece);
                send(filter.push(piece));
                match filter.matched() {
                    Some(stop) if !(matches!(output, Output::Free) && stop == syntax.marker()) => {
                        ControlFlow::Break(())
                    }
                    _ => ControlFlow::Continue(()),
                }
            })
        })?;
        send(filter.finish());

        if matches!(output, Output::Free) && in_call {
            text.clear();
        } else if let Some(Frame { before, after }) = frame {
            decoded.odds.iter_mut().for_each(|(end, _)| *end = end.saturating_sub(before.len()));
            text = text.strip_suffix(after).filter(|_| decoded.complete).unwrap_or(&text).trim().to_owned();
        }
        let calls = match output {
            Output::Free => syntax.read(&String::from_utf8_lossy(&bytes)),
            _ => Vec::new(),
        };
        let stop = filter.matched().filter(|matched| stop.iter().any(|stop| stop == matched)).map(String::from);
        Ok(Generated {
            text,
            calls,
            stop,
            complete: decoded.complete,
            tokens: decoded.tokens,
            odds: decoded.odds,
            cost,
        })
    }
}
