//! The fuzz check for spool segments.

use super::segment::{Segment, decode_records, encode_records};
use crate::{
    domain::event::EventFormat,
    fuzz::{FuzzCheck, to_seeds},
};

const RECORD: &[u8] = b"8ff57378 18 1 1 b\n";

impl FuzzCheck {
    pub(crate) const SPOOL: Self = Self {
        check_input: check_segment,
        build_seeds: || {
            to_seeds(&["8ff57378 18 1 1 b\n8ff5", "17 4 3 {\"a\": 1}\n", "8000000000000001-4.cef"])
        },
    };
}

fn check_segment(input: &[u8]) {
    let reencode_records = |bytes: &[u8]| encode_records(&decode_records(bytes, EventFormat::Ecs));
    // A fuzzer does not find checksums, so each line also gets a correct one.
    let mut records = Vec::new();
    for line in input.split_inclusive(|&byte| byte == b'\n') {
        records.extend([format!("{:08x} ", crc32fast::hash(line)).as_bytes(), line].concat());
    }
    for bytes in [input, &records] {
        let intact_records = reencode_records(bytes);
        assert_eq!(reencode_records(&intact_records), intact_records);
        // Damage affects no record after the next newline.
        assert!(reencode_records(&[bytes, b"\n", RECORD].concat()).ends_with(RECORD));
    }
    let file_name = String::from_utf8_lossy(input);
    assert!(
        Segment::from_file_name(&file_name, 0).is_none_or(|it| it.format_file_name() == file_name)
    );
}
