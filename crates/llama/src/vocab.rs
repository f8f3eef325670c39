//! Text to tokens and back, keeping what users wrote apart from the template's markup.

use std::borrow::Cow;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token_type::LlamaTokenAttr;
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use lru::LruCache;
use regex::Regex;

pub type Token = u32;

/// Text on either side of this noncharacter is tokenized apart, so no marker can form across it.
const SEAM: char = '\u{FDD0}';

/// Not tokens, but some templates change their behaviour on finding one in a message.
const TEMPLATE_SWITCHES: [&str; 3] = ["/think", "/no_think", "/system_override"];

/// A turn renders its conversation many times, so the tokens of this many stretches between markers are kept.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// Longer text fits no window of this many tokens, at this many bytes a token, so it is counted from a sample.
pub const MOST_BYTES_A_TOKEN: usize = 32;
const SAMPLE_BYTES: usize = 32 << 10;

pub struct Vocab {
    model: Arc<LlamaModel>,
    trie: TokTrie,
    markers: Regex,
    ends: Vec<Token>,
    /// Control tokens other than `ends`. They have no place in an answer.
    controls: Vec<Token>,
    round_trips: bool,
    remembered: Mutex<LruCache<String, Vec<Token>>>,
}

impl Vocab {
    pub fn new(model: Arc<LlamaModel>) -> Result<Self, String> {
        let vocab = model.vocab();
        let mut pieces = Vec::new();
        let mut markers: Vec<String> = TEMPLATE_SWITCHES.map(regex::escape).into();
        let (mut ends, mut controls) = (Vec::new(), Vec::new());
        for token in vocab.tokens() {
            let mut piece = vocab.token_to_piece(token, false, None);
            let is_control = piece.is_empty() || vocab.is_eog(token);
            if is_control || vocab.attr(token).contains(LlamaTokenAttr::UserDefined) {
                let spelling = vocab.token_to_piece(token, true, None);
                let text = String::from_utf8_lossy(&spelling);
                if text.trim().chars().count() > 1 {
                    markers.push(regex::escape(&text));
                }
                if is_control {
                    piece = [&[TokTrie::SPECIAL_TOKEN_MARKER], &spelling[..]].concat();
                    if vocab.is_eog(token) { &mut ends } else { &mut controls }.push(token.0 as Token);
                }
            }
            pieces.push(piece);
        }
        let end = *ends.first().ok_or("it has no end-of-turn token, so it is not a chat model")?;
        let trie = TokTrie::from(&TokRxInfo::new(pieces.len() as u32, end), &pieces).with_eos_tokens(&ends);
        markers.sort_by_key(|marker| std::cmp::Reverse(marker.len()));
        let markers = Regex::new(&markers.join("|")).map_err(|error| error.to_string())?;
        let mut vocab = Self {
            model,
            trie,
            markers,
            ends,
            controls,
            round_trips: false,
            remembered: Mutex::new(LruCache::new(REMEMBERED)),
        };
        // SentencePiece adds a leading space, so it cannot tokenize text that continues other text.
        vocab.round_trips = vocab.trie.decode(&vocab.tokenize_text("{\"a\": 1}")) == b"{\"a\": 1}";
        Ok(vocab)
    }

    /// Makes every marker in `text` plain text to `tokenize_prompt`.
    pub fn disarm<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let (mut disarmed, mut rest) = (String::new(), text);
        while let Some(marker) = self.markers.find(rest) {
            let (head, tail) = rest.split_at(rest.ceil_char_boundary(marker.start() + 1));
            disarmed.extend([head, SEAM.encode_utf8(&mut [0; 4])]);
            rest = tail;
        }
        if disarmed.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(disarmed + rest) }
    }

    /// The part of `markup` before its first marker.
    pub fn before_marker<'a>(&self, markup: &'a str) -> &'a str {
        &markup[..self.markers.find(markup).map_or(markup.len(), |marker| marker.start())]
    }

    /// The tokens of the markers in `markup`.
    pub fn markers_in(&self, markup: &str) -> Vec<Token> {
        let tokens = self.markers.find_iter(markup).map(|marker| self.run_tokenizer(marker.as_str(), true));
        tokens.filter_map(|tokens| (tokens.len() == 1).then(|| tokens[0])).collect()
    }

    /// Tokenizes a rendered template, in which everything that users wrote was disarmed.
    pub fn tokenize_prompt(&self, prompt: &str) -> Vec<Token> {
        let mut tokens = Vec::new();
        for part in prompt.split(SEAM) {
            // No token spans the start of a marker. One that swallows the space before it is left with that space.
            let is_token = |marker: &regex::Match| !TEMPLATE_SWITCHES.contains(&marker.as_str());
            let starts = self.markers.find_iter(part).filter(is_token).map(|marker| marker.start());
            let mut start = 0;
            for end in starts.filter(|&at| !part[..at].ends_with(' ')).chain([part.len()]) {
                self.recall(&part[std::mem::replace(&mut start, end)..end], &mut tokens);
            }
        }
        let vocab = self.model.vocab();
        let start = vocab.bos().0 as Token;
        if vocab.should_add_bos() && tokens.first() != Some(&start) {
            tokens.insert(0, start);
        }
        tokens
    }

    fn recall(&self, stretch: &str, tokens: &mut Vec<Token>) {
        let remembered = || self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = remembered().get(stretch) {
            return tokens.extend(known);
        }
        let found = self.run_tokenizer(stretch, true);
        tokens.extend(&found);
        if stretch.len() <= SAMPLE_BYTES {
            remembered().put(stretch.into(), found);
        }
    }

    /// About how many tokens `text` has. It is exact unless the text is long.
    pub fn estimate(&self, text: &str) -> usize {
        let sample = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
        self.tokenize_text(sample).len() * text.len() / sample.len().max(1)
    }

    pub fn tokenize_text(&self, text: &str) -> Vec<Token> {
        self.run_tokenizer(text, false)
    }

    pub(crate) fn run_tokenizer(&self, text: &str, parse_special: bool) -> Vec<Token> {
        let tokens = self.model.vocab().tokenize(text.as_bytes(), false, parse_special);
        tokens.into_iter().map(|token| token.0 as Token).collect()
    }

    /// A token's bytes, perhaps half a character. A control token gives its spelling.
    pub fn piece(&self, token: Token) -> &[u8] {
        match self.trie.token(token) {
            [TokTrie::SPECIAL_TOKEN_MARKER, spelling @ ..] if !spelling.is_empty() => spelling,
            piece => piece,
        }
    }

    /// For a token that ends in an opening bracket: the token that is it and a quote together, and the quote alone.
    pub fn with_quote(&self, token: Token) -> Option<(Token, Token)> {
        let piece = Some(self.piece(token)).filter(|piece| matches!(piece.last(), Some(b'{' | b'[')))?;
        self.trie.token_id(&[piece, b"\""].concat()).zip(self.trie.token_id(b"\""))
    }

    pub fn size(&self) -> usize {
        self.trie.vocab_size()
    }

    pub fn ends(&self) -> &[Token] {
        &self.ends
    }

    pub fn controls(&self) -> &[Token] {
        &self.controls
    }

    /// How the template spells the first and last tokens of a document.
    pub fn bos_and_eos(&self) -> [String; 2] {
        let vocab = self.model.vocab();
        [vocab.bos(), vocab.eos()].map(|LlamaToken(id)| {
            Token::try_from(id)
                .map_or_else(|_| String::new(), |id| String::from_utf8_lossy(self.piece(id)).into_owned())
        })
    }
}

impl TokenizerEnv for Vocab {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<Token> {
        if self.round_trips {
            self.trie.tokenize_with_greedy_fallback(bytes, |text| self.tokenize_text(text))
        } else {
            self.trie.greedy_tokenize(bytes)
        }
    }

    fn tokenize_is_canonical(&self) -> bool {
        self.round_trips
    }
}
