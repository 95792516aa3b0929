//! Reads a Cortex-M image.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use elf::ElfBytes;
use elf::abi::{PT_LOAD, SHF_EXECINSTR};
use elf::endian::LittleEndian;

use crate::Result;

pub struct Image {
    /// The file, until the next build of the same binary.
    pub path: PathBuf,
    /// The bytes that go into flash: code, constants and the first values of `.data`.
    pub flash: u64,
    /// The part of them that is code.
    pub code: u64,
    pub symbols: Vec<Symbol>,
    /// Every instruction, by its address.
    pub(crate) instructions: HashMap<u64, Instruction>,
}

#[derive(Debug)]
pub struct Symbol {
    pub name: String,
    pub section: String,
    pub address: u64,
    pub size: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Instruction {
    pub len: u64,
    /// Whether it is `bl` or `blx`.
    pub is_call: bool,
    pub masking: Option<Masking>,
}

/// An instruction that changes which interrupts are masked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Masking {
    /// `cpsid`.
    Disable,
    /// `cpsie`, or `msr` to PRIMASK, BASEPRI, BASEPRI_MAX or FAULTMASK.
    Set,
}

impl Instruction {
    /// Decodes the Thumb instruction at the start of `bytes`.
    fn decode(bytes: &[u8]) -> Option<Self> {
        let half = |at: usize| Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let first = half(0)?;
        let len = if first >> 11 >= 0b11101 { 4 } else { 2 };
        let masking = match first & 0xfff0 {
            0xb670 => Some(Masking::Disable),
            0xb660 => Some(Masking::Set),
            0xf380 if matches!(half(2)?, 0x8810..=0x8813) => Some(Masking::Set),
            _ => None,
        };
        let is_call = first & 0xff87 == 0x4780 || first >> 11 == 0b11110 && half(2)? >> 14 == 0b11;
        Some(Self { len, is_call, masking })
    }
}

impl Image {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path)?;
        let file = ElfBytes::<LittleEndian>::minimal_parse(&bytes)?;
        let (Some(sections), Some(section_names)) = file.section_headers_with_strtab()? else {
            return Err("the image has no sections".into());
        };
        let (table, names) = file.symbol_table()?.ok_or("the image has no symbols")?;
        let mut symbols = Vec::new();
        for symbol in table {
            let Ok(section) = sections.get(symbol.st_shndx.into()) else { continue };
            symbols.push(Symbol {
                name: names.get(symbol.st_name as usize)?.to_owned(),
                section: section_names.get(section.sh_name as usize)?.to_owned(),
                // A function's lowest bit says that it is Thumb code.
                address: symbol.st_value & !u64::from(symbol.st_symtype() == elf::abi::STT_FUNC),
                size: symbol.st_size,
            });
        }

        // `$t` marks where code starts, and `$d` where constants do.
        let marks: HashMap<u64, bool> = (symbols.iter())
            .filter(|symbol| symbol.name.starts_with('$') && symbol.section == ".text")
            .map(|symbol| (symbol.address, symbol.name.starts_with("$t")))
            .collect();
        let (mut instructions, mut code) = (HashMap::new(), 0);
        for section in sections.iter().filter(|it| it.sh_flags & u64::from(SHF_EXECINSTR) != 0) {
            let (data, _) = file.section_data(&section)?;
            let (mut offset, mut is_code) = (0, true);
            while offset < section.sh_size {
                let address = section.sh_addr + offset;
                is_code = marks.get(&address).copied().unwrap_or(is_code);
                let instruction = Instruction::decode(&data[offset as usize..]).filter(|_| is_code);
                instructions.extend(instruction.map(|instruction| (address, instruction)));
                offset += instruction.map_or(1, |instruction| instruction.len);
            }
            code += section.sh_size;
        }

        let segments = file.segments().ok_or("the image has no segments")?;
        let flash = segments.iter().filter(|it| it.p_type == PT_LOAD).map(|it| it.p_filesz).sum();
        Ok(Self { path: path.to_owned(), flash, code, symbols, instructions })
    }

    /// The function around each instruction that masks or unmasks interrupts.
    pub fn masking_functions(&self) -> Vec<&str> {
        let function = |address: u64| {
            let around = |it: &&Symbol| (it.address..it.address + it.size).contains(&address);
            self.symbols.iter().find(around).map_or("?", |symbol| &symbol.name)
        };
        let masking = self.instructions.iter().filter(|(_, it)| it.masking.is_some());
        masking.map(|(&address, _)| function(address)).collect()
    }
}
