//! What a kernel gets besides its views.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::ffi::c_void;
use std::ops::{Deref, DerefMut};

/// Values that a worker or a stream keeps from one kernel to the next, one per type.
#[derive(Default)]
pub(crate) struct Locals(RefCell<Vec<Box<dyn Any + Send>>>);

impl Locals {
    pub fn borrow<T: Default + Send + 'static>(&self) -> Local<'_, T> {
        let mut values = self.0.borrow_mut();
        let at = values.iter().position(|value| (**value).type_id() == TypeId::of::<T>());
        let kept = at.and_then(|at| values.swap_remove(at).downcast().ok());
        drop(values);
        Local { value: Some(kept.unwrap_or_default()), home: self }
    }
}

/// A value on loan from the worker or stream that runs a kernel. It goes back when dropped.
pub struct Local<'a, T: Send + 'static> {
    value: Option<Box<T>>,
    home: &'a Locals,
}

impl<T: Send> Deref for Local<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("held until dropped")
    }
}

impl<T: Send> DerefMut for Local<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("held until dropped")
    }
}

impl<T: Send> Drop for Local<'_, T> {
    fn drop(&mut self) {
        self.home.0.borrow_mut().extend(self.value.take().map(|value| value as Box<dyn Any + Send>));
    }
}

/// The context of a CPU kernel.
pub struct Cpu<'a, A> {
    pub(super) args: &'a A,
    pub(super) locals: &'a Locals,
}

impl<'a, A> Cpu<'a, A> {
    /// The arguments as submitted: parts tell where in their data the views lie.
    pub fn args(&self) -> &'a A {
        self.args
    }

    pub(super) fn with_args<B>(&self, args: &'a B) -> Cpu<'a, B> {
        Cpu { args, locals: self.locals }
    }

    /// This worker's own `T`, as its last kernel left it: a workspace, say.
    pub fn local<T: Default + Send + 'static>(&self) -> Local<'a, T> {
        self.locals.borrow()
    }
}

/// The stream that a CUDA kernel enqueues on.
pub(crate) struct Stream {
    pub raw: *mut c_void,
    pub locals: Locals,
}

/// The context of a CUDA kernel, which only enqueues work on its stream.
pub struct Cuda<'a, A> {
    pub(super) args: &'a A,
    pub(super) stream: &'a Stream,
}

impl<'a, A> Cuda<'a, A> {
    /// The arguments as submitted: parts tell where in their data the views lie.
    pub fn args(&self) -> &'a A {
        self.args
    }

    pub(super) fn with_args<B>(&self, args: &'a B) -> Cuda<'a, B> {
        Cuda { args, stream: self.stream }
    }

    /// The `CUstream`.
    pub fn stream(&self) -> *mut c_void {
        self.stream.raw
    }

    /// This stream's own `T`, as its last kernel left it: a cuBLAS handle, say.
    pub fn local<T: Default + Send + 'static>(&self) -> Local<'a, T> {
        self.stream.locals.borrow()
    }
}
