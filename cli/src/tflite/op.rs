//! The operators that TFLite Micro has kernels for, and the fixed memory that each one keeps.

/// The builtin code that stands for every custom operator.
pub(super) const CUSTOM: usize = 32;

macro_rules! operators {
    ($($name:ident: $code:literal, $options:literal, $data_32:literal, $data_64:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "as models spell them")]
        pub(super) enum Op {
            $($name,)*
        }

        /// In the order of [`Op`].
        const ROWS: &[Row] = &[$(Row {
            op: Op::$name,
            name: stringify!($name),
            code: $code,
            options: $options,
            data: [$data_32, $data_64],
        },)*];
    };
}

pub(super) struct Row {
    op: Op,
    pub(super) name: &'static str,
    pub(super) code: usize,
    /// The size of the struct that the runtime parses the operator's options into, on 64 bits.
    /// FULLY_CONNECTED has the size of October 2026, which is 16 bytes more than in August.
    pub(super) options: u64,
    /// The size of the reference kernel's own struct, on 32 and on 64 bits. It includes the fields
    /// that a build with `USE_TFLM_COMPRESSION` adds.
    pub(super) data: [u64; 2],
}

impl Op {
    pub(super) fn find(code: usize, custom_name: &str) -> Option<Self> {
        // A guard's name goes on to say which trials it stands for.
        let guard = Self::tensorheap_guard.row().name;
        let custom_name = if custom_name.starts_with(guard) { guard } else { custom_name };
        let is_it = |row: &&Row| row.code == code && (code != CUSTOM || row.name == custom_name);
        ROWS.iter().find(is_it).map(|row| row.op)
    }

    pub(super) fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }
}

// Name: code, options, data on 32 bits, data on 64 bits.
operators! {
    ADD: 0, 8, 60, 60;
    AVERAGE_POOL_2D: 1, 40, 32, 32;
    CONCATENATION: 2, 8, 64, 80;
    CONV_2D: 3, 28, 64, 80;
    DEPTHWISE_CONV_2D: 4, 28, 64, 80;
    DEPTH_TO_SPACE: 5, 4, 0, 0;
    DEQUANTIZE: 6, 0, 32, 32;
    EMBEDDING_LOOKUP: 7, 0, 8, 16;
    FLOOR: 8, 0, 0, 0;
    FULLY_CONNECTED: 9, 32, 56, 72;
    L2_NORMALIZATION: 11, 4, 4, 4;
    L2_POOL_2D: 12, 40, 0, 0;
    LOGISTIC: 14, 0, 16, 16;
    MAX_POOL_2D: 17, 40, 32, 32;
    MUL: 18, 4, 36, 36;
    RELU: 19, 0, 28, 28;
    RELU6: 21, 0, 8, 8;
    RESHAPE: 22, 36, 0, 0;
    RESIZE_BILINEAR: 23, 2, 0, 0;
    SOFTMAX: 25, 4, 56, 80;
    SPACE_TO_DEPTH: 26, 4, 0, 0;
    SVDF: 27, 12, 36, 36;
    TANH: 28, 0, 16, 16;
    PAD: 34, 0, 56, 56;
    GATHER: 36, 8, 0, 0;
    BATCH_TO_SPACE_ND: 37, 0, 0, 0;
    SPACE_TO_BATCH_ND: 38, 0, 4, 4;
    TRANSPOSE: 39, 0, 0, 0;
    MEAN: 40, 1, 44, 44;
    SUB: 41, 8, 52, 52;
    DIV: 42, 4, 28, 28;
    SQUEEZE: 43, 36, 0, 0;
    UNIDIRECTIONAL_SEQUENCE_LSTM: 44, 16, 688, 688;
    STRIDED_SLICE: 45, 24, 84, 84;
    EXP: 47, 0, 0, 0;
    SPLIT: 49, 4, 0, 0;
    LOG_SOFTMAX: 50, 0, 28, 40;
    CAST: 53, 8, 0, 0;
    PRELU: 54, 0, 28, 28;
    MAXIMUM: 55, 0, 0, 0;
    ARG_MAX: 56, 4, 0, 0;
    MINIMUM: 57, 0, 0, 0;
    LESS: 58, 0, 32, 32;
    NEG: 59, 0, 0, 0;
    PADV2: 60, 0, 56, 56;
    GREATER: 61, 0, 32, 32;
    GREATER_EQUAL: 62, 0, 32, 32;
    LESS_EQUAL: 63, 0, 32, 32;
    SLICE: 65, 0, 0, 0;
    SIN: 66, 0, 0, 0;
    TRANSPOSE_CONV: 67, 20, 80, 88;
    EXPAND_DIMS: 70, 0, 0, 0;
    EQUAL: 71, 0, 32, 32;
    NOT_EQUAL: 72, 0, 32, 32;
    LOG: 73, 0, 0, 0;
    SUM: 74, 1, 44, 44;
    SQRT: 75, 0, 0, 0;
    RSQRT: 76, 0, 28, 28;
    SHAPE: 77, 4, 0, 0;
    ARG_MIN: 79, 4, 0, 0;
    REDUCE_MAX: 82, 1, 44, 44;
    PACK: 83, 8, 0, 0;
    LOGICAL_OR: 84, 0, 0, 0;
    LOGICAL_AND: 86, 0, 0, 0;
    LOGICAL_NOT: 87, 0, 0, 0;
    UNPACK: 88, 8, 0, 0;
    REDUCE_MIN: 89, 1, 44, 44;
    FLOOR_DIV: 90, 0, 0, 0;
    SQUARE: 92, 0, 0, 0;
    ZEROS_LIKE: 93, 0, 0, 0;
    FILL: 94, 0, 0, 0;
    FLOOR_MOD: 95, 0, 0, 0;
    RESIZE_NEAREST_NEIGHBOR: 97, 2, 0, 0;
    LEAKY_RELU: 98, 4, 24, 24;
    SQUARED_DIFFERENCE: 99, 0, 112, 112;
    MIRROR_PAD: 100, 4, 20, 20;
    ABS: 101, 0, 28, 28;
    SPLIT_V: 102, 4, 0, 0;
    CEIL: 104, 0, 0, 0;
    REVERSE_V2: 105, 0, 0, 0;
    ADD_N: 106, 0, 40, 40;
    GATHER_ND: 107, 0, 0, 0;
    COS: 108, 0, 0, 0;
    ELU: 111, 0, 256, 256;
    QUANTIZE: 114, 0, 32, 32;
    ROUND: 116, 0, 0, 0;
    HARD_SWISH: 117, 0, 20, 20;
    IF: 118, 8, 8, 8;
    WHILE: 119, 8, 8, 8;
    SELECT_V2: 123, 0, 1, 1;
    BATCH_MATMUL: 126, 3, 16, 32;
    CUMSUM: 128, 2, 36, 36;
    CALL_ONCE: 129, 4, 8, 8;
    BROADCAST_TO: 130, 0, 0, 0;
    REDUCE_ALL: 140, 1, 44, 44;
    VAR_HANDLE: 142, 16, 4, 4;
    READ_VARIABLE: 143, 0, 0, 0;
    ASSIGN_VARIABLE: 144, 0, 4, 4;
    BROADCAST_ARGS: 145, 0, 0, 0;
    DYNAMIC_UPDATE_SLICE: 151, 0, 0, 0;
    CIRCULAR_BUFFER: 32, 0, 8, 8;
    TFLM_DECODE: 32, 0, 0, 0;
    SignalDelay: 32, 0, 20, 32;
    TFLite_Detection_PostProcess: 32, 0, 112, 112;
    SignalEnergy: 32, 0, 8, 8;
    SignalFftAutoScale: 32, 0, 0, 0;
    SignalFilterBank: 32, 0, 36, 64;
    SignalFilterBankLog: 32, 0, 8, 8;
    SignalFilterBankSquareRoot: 32, 0, 0, 0;
    SignalFilterBankSpectralSubtraction: 32, 0, 44, 56;
    SignalFramer: 32, 0, 28, 40;
    SignalPCAN: 32, 0, 4, 4;
    SignalStacker: 32, 0, 36, 56;
    SignalWindow: 32, 0, 8, 8;
    SignalRfft: 32, 0, 32, 48;
    SignalIrfft: 32, 0, 32, 48;
    SignalOverlapAdd: 32, 0, 24, 32;
    tensorheap_guard: 32, 0, 0, 0;
}
