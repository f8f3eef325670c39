//! The C functions of the crate's Swift bridge, played from a script.

use std::collections::VecDeque;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foundation_models::ffi::{FmRespondCallback, FmStreamCallback, status};
use serde_json::{Value, json};

pub enum Act {
    /// A stream's snapshots, or the one JSON text of a guided generation.
    Write(Vec<String>),
    /// These snapshots, and then an error.
    Fail(Vec<String>, i32, &'static str),
    /// Goes on until it is cancelled: a stream with more text, and a guided generation in silence.
    Endless,
}

#[derive(Default)]
pub struct Script {
    pub availability: i32,
    pub window: isize,
    pub cannot_count: bool,
    pub acts: VecDeque<Act>,
    pub transcripts: Vec<Value>,
    pub requests: Vec<Value>,
    pub cancelled: usize,
}

/// Handles that were given out and not released.
pub static LIVE: AtomicIsize = AtomicIsize::new(0);

pub fn script() -> MutexGuard<'static, Script> {
    static SCRIPT: LazyLock<Mutex<Script>> = LazyLock::new(Mutex::default);
    SCRIPT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Every handle is a flag that says whether it was cancelled.
fn handle() -> (*mut c_void, Arc<AtomicBool>) {
    LIVE.fetch_add(1, Ordering::SeqCst);
    let flag = Arc::new(AtomicBool::new(false));
    (Arc::into_raw(flag.clone()).cast_mut().cast(), flag)
}

fn owned(text: impl ToString) -> *mut c_char {
    CString::new(text.to_string()).unwrap().into_raw()
}

unsafe fn parsed(text: *const c_char) -> Value {
    if text.is_null() { Value::Null } else { serde_json::from_slice(CStr::from_ptr(text).to_bytes()).unwrap() }
}

/// Records the request, and plays the next act on another thread, as Swift does.
unsafe fn start(
    request: *const c_char,
    context: *mut c_void,
    play: impl FnOnce(Act, *mut c_void, &dyn Fn() -> bool) + Send + 'static,
) -> *mut c_void {
    script().requests.push(parsed(request));
    let (act, (task, flag), context) =
        (script().acts.pop_front().expect("one generation too many"), handle(), context as usize);
    let was_cancelled = move || {
        std::thread::sleep(Duration::from_millis(2));
        flag.load(Ordering::SeqCst).then(|| script().cancelled += 1).is_some()
    };
    std::thread::spawn(move || play(act, context as *mut c_void, &was_cancelled));
    task
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fm_session_respond_request_json(
    _: *mut c_void,
    request: *const c_char,
    context: *mut c_void,
    reply: FmRespondCallback,
) -> *mut c_void {
    start(request, context, move |act, context, was_cancelled| match act {
        Act::Write(texts) => {
            let (content, transcript) = (json!({"json": texts[0]}), r#"{"transcript": {"entries": []}}"#);
            reply(
                context,
                owned(json!({"content": content, "rawContent": content, "transcriptJSON": transcript})),
                null_mut(),
                status::OK,
            );
        }
        Act::Fail(_, code, message) => reply(context, null_mut(), owned(message), code),
        Act::Endless => {
            while !was_cancelled() {}
            reply(context, null_mut(), owned("cancelled"), status::CANCELLED);
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fm_session_stream_request_json(
    _: *mut c_void,
    request: *const c_char,
    context: *mut c_void,
    send: FmStreamCallback,
) -> *mut c_void {
    start(request, context, move |act, context, was_cancelled| {
        let snapshot = |text: &String| send(context, owned(json!({"content": text})), false, status::OK);
        let (last, code) = match act {
            Act::Write(texts) => (texts.iter().for_each(snapshot), (null_mut(), status::OK)).1,
            Act::Fail(texts, code, message) => (texts.iter().for_each(snapshot), (owned(message), code)).1,
            Act::Endless => {
                (1..).take_while(|_| !was_cancelled()).for_each(|length| snapshot(&"la ".repeat(length)));
                (owned("cancelled"), status::CANCELLED)
            }
        };
        send(context, last, true, code);
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fm_session_create_ex(
    _: *mut c_void,
    _: *const c_char,
    transcript: *const c_char,
    _: *const c_char,
    _: *mut c_void,
    _: *const c_void,
    _: *const c_void,
    _: *mut *mut c_char,
) -> *mut c_void {
    script().transcripts.push(parsed(transcript));
    handle().0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fm_generation_schema_validate_json(schema: *const c_char, error: *mut *mut c_char) -> i32 {
    crate::checker::check(&parsed(schema))
        .map_or_else(|fault| (*error = owned(fault), status::UNKNOWN).1, |()| status::OK)
}

/// A word is a token.
#[unsafe(no_mangle)]
unsafe extern "C" fn fm_system_model_token_count_json_async(
    _: *mut c_void,
    _: i32,
    input: *const c_char,
    context: *mut c_void,
    reply: FmRespondCallback,
) -> *mut c_void {
    let (count, cannot_count) =
        (parsed(input)["segments"][0]["text"].as_str().unwrap().split_whitespace().count(), script().cannot_count);
    if cannot_count {
        reply(context, null_mut(), owned("too old"), status::MODEL_UNAVAILABLE)
    } else {
        reply(context, owned(count), null_mut(), status::OK)
    }
    null_mut()
}

#[unsafe(no_mangle)]
extern "C" fn fm_system_model_availability_code() -> i32 {
    script().availability
}

#[unsafe(no_mangle)]
extern "C" fn fm_system_model_context_size(_: *mut c_void) -> isize {
    script().window
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fm_task_cancel(task: *mut c_void) {
    (*task.cast::<AtomicBool>()).store(true, Ordering::SeqCst);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fm_object_release(object: *mut c_void) {
    drop(Arc::from_raw(object.cast::<AtomicBool>()));
    LIVE.fetch_sub(1, Ordering::SeqCst);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fm_string_dup(text: *const c_char) -> *mut c_char {
    CStr::from_ptr(text).to_owned().into_raw()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fm_string_free(text: *mut c_char) {
    drop((!text.is_null()).then(|| CString::from_raw(text)));
}

#[unsafe(no_mangle)]
extern "C" fn fm_session_prewarm(_: *mut c_void) {}

#[unsafe(no_mangle)]
extern "C" fn fm_generation_id_retain(_: u64) -> bool {
    true
}

#[unsafe(no_mangle)]
extern "C" fn fm_generation_id_release(_: u64) {}

#[unsafe(no_mangle)]
extern "C" fn fm_refusal_retain(_: u64) -> bool {
    true
}

#[unsafe(no_mangle)]
extern "C" fn fm_refusal_release(_: u64) {}
