//! How much room the literals made so far demand below and above each item, and why.

use alloc::vec::Vec;

use super::literals::Literal;
use crate::plan::problem::Item;

/// The end of the arena that a stack starts from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Bottom,
    Top,
}

impl Side {
    pub fn opposite(self) -> Self {
        if self == Self::Bottom { Self::Top } else { Self::Bottom }
    }
}

/// The last link of a stack of items, each of which must be further from `side` than the one before.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub item: u32,
    pub side: Side,
    /// The least distance from the side to the far edge of the item.
    pub reach: u64,
    /// The link before this one, and the literal that joins them.
    parent: Option<(u32, Literal)>,
    /// The item's longest stack before this one.
    replaces: u32,
    /// For Brent's cycle detection: the number of links, and the item at its last power of two.
    length: u32,
    anchor: u32,
}

#[derive(Default)]
pub(super) struct Stacks {
    /// In the order in which they were found.
    pub links: Vec<Link>,
    /// For each item and side, the link with the greatest reach.
    longest: Vec<[u32; 2]>,
}

impl Stacks {
    pub fn new(items: &[Item], capacity: u64) -> Self {
        let mut stacks = Self::default();
        for (index, item) in (0..).zip(items) {
            let reaches = item.pin.map_or([item.size; 2], |pin| [pin + item.size, capacity - pin]);
            let link = |(side, reach)| Link {
                item: index,
                side,
                reach,
                parent: None,
                replaces: 0,
                length: 1,
                anchor: index,
            };
            stacks.links.extend([Side::Bottom, Side::Top].into_iter().zip(reaches).map(link));
            stacks.longest.push([2 * index, 2 * index + 1]);
        }
        stacks
    }

    pub fn longest(&self, item: u32, side: Side) -> u32 {
        self.longest[item as usize][side as usize]
    }

    pub fn reach(&self, link: u32) -> u64 {
        self.links[link as usize].reach
    }

    /// Adds `item` to the stack that ends in `parent`. Returns false if that closes a circle.
    pub fn extend(&mut self, parent: u32, literal: Literal, item: u32, reach: u64) -> bool {
        let Link { side, length, anchor, .. } = self.links[parent as usize];
        let longest = &mut self.longest[item as usize][side as usize];
        let replaces = core::mem::replace(longest, self.links.len() as u32);
        self.links.push(Link {
            item,
            side,
            reach,
            parent: Some((parent, literal)),
            replaces,
            length: length + 1,
            anchor: if length.is_power_of_two() { item } else { anchor },
        });
        item != anchor
    }

    /// Forgets all but the first `len` links.
    pub fn truncate(&mut self, len: usize) {
        for link in self.links.drain(len..).rev() {
            self.longest[link.item as usize][link.side as usize] = link.replaces;
        }
    }

    /// The literals that hold together the stack that ends in `link`.
    pub fn literals(&self, link: u32) -> impl Iterator<Item = Literal> {
        let parent = |link: u32| self.links[link as usize].parent;
        core::iter::successors(parent(link), move |&(link, _)| parent(link))
            .map(|(_, literal)| literal)
    }
}
