//! A script's arguments and its `redis.call`, on Lua's C API. The safe API protects each string and
//! each table by a call of its own, which took most of a short script's time.
//!
//! Lua raises an error by jumping over the frames above its last protected call. So no function
//! here holds a value with a destructor while it calls something that can raise.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use mlua::ffi::{self, lua_State};
use mlua::{Function, Lua, Value};

use super::values::number_text;
use crate::resp::{self, Args, OwnedArgs, Replies};

/// What a command has made of a script's call.
pub enum Reply {
    /// It has written its reply.
    Written,
    Refused(String),
    /// The script must stop.
    Stop,
}

/// What a run's calls go to, and where they are put together.
pub struct Calls<'a> {
    /// It is given `None` after a request that is too large or has panicked, and must then stop the script.
    pub host: &'a mut dyn FnMut(Option<Args<'_>>, &mut Replies) -> Reply,
    pub most_request_bytes: usize,
    pub request: &'a mut OwnedArgs,
    pub reply: &'a mut Replies,
    /// The last call's, kept here since raising it jumps.
    pub outcome: Reply,
}

/// Points to the [`Calls`] of the run that is under way, and is null between runs.
#[derive(Default)]
pub struct Bridge(AtomicPtr<()>);

impl Bridge {
    /// A bridge and its `redis.call`. The state keeps the bridge, so that function never outlives it.
    pub fn install(lua: &Lua) -> mlua::Result<(Arc<Bridge>, Function)> {
        let bridge = Arc::new(Bridge::default());
        lua.set_app_data(bridge.clone());
        let slot = ptr::from_ref(&bridge.0).cast_mut().cast();
        // SAFETY: It pushes one value onto a stack that has room, and holds nothing to drop.
        let function = unsafe {
            lua.exec_raw((), |state| {
                ffi::lua_pushlightuserdata(state, slot);
                ffi::lua_pushcclosure(state, call, 1);
            })
        };
        function.map(|function| (bridge, function))
    }

    /// Calls `runner` with `script`, and a table each of the first `key_count` words and of the rest.
    pub fn run<'a>(
        &self,
        (lua, runner, script): (&Lua, &Function, &Function),
        (mut words, key_count): (impl ExactSizeIterator<Item = &'a [u8]>, usize),
        calls: &mut Calls<'_>,
    ) -> mlua::Result<(bool, Value)> {
        struct Clear<'b>(&'b AtomicPtr<()>);
        impl Drop for Clear<'_> {
            fn drop(&mut self) {
                self.0.store(ptr::null_mut(), Relaxed);
            }
        }
        let (counts, words) = ([key_count, words.len().saturating_sub(key_count)], &mut words);
        self.0.store(ptr::from_mut(calls).cast(), Relaxed);
        let _clear = Clear(&self.0);
        // SAFETY: The closure runs in a protected call, with room for twenty values on the stack,
        // and owns only references and numbers. A request has far fewer than 2^31 words.
        unsafe {
            lua.exec_raw((runner, script), |state| {
                for count in counts {
                    ffi::lua_createtable(state, count as c_int, 0);
                    for nth in 1..=count {
                        push_text(state, words.next().unwrap_or_default());
                        ffi::lua_rawseti(state, -2, nth as _);
                    }
                }
                ffi::lua_call(state, 3, 2);
            })
        }
    }
}

/// `redis.call`.
unsafe extern "C-unwind" fn call(state: *mut lua_State) -> c_int {
    // SAFETY: The upvalue is the bridge's slot, which the state keeps alive. That is null, or points
    // to calls which `run` has borrowed until it clears the slot. No script runs before this
    // returns, so the reference is the only one. Lua gives a C function room for twenty values.
    unsafe {
        let slot = ffi::lua_touserdata(state, ffi::lua_upvalueindex(1)).cast::<AtomicPtr<()>>();
        let Some(calls) = (*slot).load(Relaxed).cast::<Calls<'_>>().as_mut() else { return 0 };
        calls.outcome = catch_unwind(AssertUnwindSafe(|| ask(state, calls)))
            .unwrap_or_else(|_| (calls.host)(None, calls.reply));
        match &calls.outcome {
            Reply::Written => {
                push_reply(state, &mut calls.reply.unreleased());
                return 1;
            }
            Reply::Refused(text) => push_tagged(state, c"err", text.as_bytes()),
            Reply::Stop => ffi::lua_pushnil(state),
        }
        ffi::lua_error(state)
    }
}

/// Runs the command whose words are on the stack. Nothing that it calls can raise.
unsafe fn ask(state: *mut lua_State, calls: &mut Calls<'_>) -> Reply {
    calls.request.clear();
    calls.reply.discard_unreleased();
    // SAFETY: Each index is on the stack. A string's bytes stay while it is there.
    unsafe {
        for index in 1..=ffi::lua_gettop(state) {
            match ffi::lua_type(state, index) {
                ffi::LUA_TSTRING => {
                    let mut length = 0;
                    let start = ffi::lua_tolstring(state, index, &raw mut length);
                    calls.request.push(std::slice::from_raw_parts(start.cast(), length));
                }
                ffi::LUA_TNUMBER => {
                    calls.request.push(number_text(ffi::lua_tonumber(state, index)).as_bytes());
                }
                _ => {
                    return Reply::Refused(
                        "ERR Command arguments must be strings or integers".into(),
                    );
                }
            }
            if calls.request.args().size_bytes() > calls.most_request_bytes {
                return (calls.host)(None, calls.reply);
            }
        }
    }
    match calls.request.args() {
        args if args.len() > 0 => (calls.host)(Some(args), calls.reply),
        _ => Reply::Refused("ERR Please specify at least one argument for this call".into()),
    }
}

/// The caller is in a protected call, and has room for one value.
unsafe fn push_text(state: *mut lua_State, text: &[u8]) {
    // SAFETY: Lua copies the bytes.
    unsafe { ffi::lua_pushlstring(state, text.as_ptr().cast(), text.len()) };
}

/// The caller is in a protected call, and has room for two values.
unsafe fn push_tagged(state: *mut lua_State, tag: &CStr, text: &[u8]) {
    // SAFETY: The table is new, so setting its field runs no script.
    unsafe {
        ffi::lua_createtable(state, 0, 1);
        push_text(state, text);
        ffi::lua_setfield(state, -2, tag.as_ptr());
    }
}

/// Takes one reply off the front of `bytes`, which this server has written, and pushes it as Redis
/// would. The caller is in a protected call.
unsafe fn push_reply(state: *mut lua_State, bytes: &mut &[u8]) {
    let end = bytes.iter().position(|byte| *byte == b'\r').unwrap_or(0);
    let line = bytes.split_off(..end + 2).unwrap_or_default();
    let text = line.get(1..end).unwrap_or_default();
    let count = resp::integer(text).unwrap_or(0);
    // SAFETY: It first makes room for what it pushes, and each arm leaves one value.
    unsafe {
        ffi::luaL_checkstack(state, 3, c"the reply nests too deep".as_ptr());
        match line.first() {
            Some(b'+') => push_tagged(state, c"ok", text),
            Some(b':') => ffi::lua_pushnumber(state, count as f64),
            Some(b'$' | b'*') if count < 0 => ffi::lua_pushboolean(state, 0),
            Some(marker @ (b'$' | b'=')) => {
                let body = bytes.split_off(..count as usize + 2).unwrap_or_default();
                let start = if *marker == b'=' { "txt:".len() } else { 0 };
                push_text(state, body.get(start..count as usize).unwrap_or_default());
            }
            Some(b'*') => {
                ffi::lua_createtable(state, 0, 0);
                for nth in 1..=count {
                    push_reply(state, bytes);
                    ffi::lua_rawseti(state, -2, nth as _);
                }
            }
            _ => ffi::lua_pushnil(state),
        }
    }
}
