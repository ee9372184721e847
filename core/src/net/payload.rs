//! The bytes of a piece, on their way out of a datum or into one.
#![allow(unsafe_code)]

use super::link::EAGER_BYTES;
use crate::error::{Failure, guarded};
use crate::task::Access;
use crate::transport::Buffer;
use std::ptr::null_mut;

pub(super) enum Payload {
    /// In a buffer of its own.
    Packed(Vec<u8>),
    /// In the block itself, or only counted.
    InPlace(Buffer),
}

/// Whether a piece travels from block to block, with no buffer in between.
pub(super) fn travels_in_place(piece: &Access) -> Option<usize> {
    let bytes = piece.datum.dense()?.contiguous_bytes(&piece.datum.grid, &piece.region);
    bytes.filter(|&bytes| bytes > EAGER_BYTES)
}

fn in_place(piece: &Access) -> Option<Payload> {
    let len = travels_in_place(piece)?;
    Some(Payload::InPlace(Buffer { ptr: piece.datum.dense()?.locate(&piece.datum.grid, &piece.region).ptr, len }))
}

impl Payload {
    /// Stands for a piece of this weight in a run without data.
    pub fn counted(bytes: usize) -> Self {
        if bytes <= EAGER_BYTES {
            Self::Packed(Vec::new())
        } else {
            Self::InPlace(Buffer { ptr: null_mut(), len: bytes })
        }
    }

    /// # Safety
    /// Nothing writes `piece` until the payload has been sent.
    pub unsafe fn outgoing(piece: &Access) -> Result<Self, Failure> {
        guarded(|| {
            Ok(in_place(piece).unwrap_or_else(|| {
                let mut bytes = Vec::new();
                // SAFETY: the caller's promise.
                unsafe { piece.datum.pack(&piece.region, &mut bytes) };
                Self::Packed(bytes)
            }))
        })
    }

    /// Room for a bulk transfer of `bytes` into `piece`.
    pub fn incoming(piece: &Access, bytes: usize) -> Result<Self, Failure> {
        guarded(|| match in_place(piece) {
            Some(Self::InPlace(Buffer { len, .. })) if len != bytes => {
                Err(Failure::new(format!("{bytes} bytes were sent for a box of {len}")))
            }
            Some(payload) => Ok(payload),
            None => Ok(Self::Packed(vec![0; bytes])),
        })
    }

    pub fn buffer(&mut self) -> Buffer {
        match self {
            Self::Packed(bytes) => Buffer { ptr: bytes.as_mut_ptr(), len: bytes.len() },
            Self::InPlace(buffer) => *buffer,
        }
    }

    pub fn packed_bytes(&self) -> usize {
        if let Self::Packed(bytes) = self { bytes.len() } else { 0 }
    }

    /// # Safety
    /// Nothing else touches `piece` meanwhile.
    pub unsafe fn deliver(&self, piece: &Access) -> Result<(), Failure> {
        match self {
            // SAFETY: the caller's promise.
            Self::Packed(bytes) => guarded(|| unsafe { piece.datum.unpack(&piece.region, bytes) }),
            Self::InPlace(_) => Ok(()),
        }
    }
}
