//! Each kernel against plain arithmetic: on every instruction set that this CPU has, and on an emulation of the rest.

mod emulated;

use self::emulated::Emulated;
use super::*;

macro_rules! on_every_processor {
    ($check:ident) => {
        for instructions in Instructions::available() {
            $check(instructions, instructions.name());
        }
        $check(Emulated::<8, false, false>, "emulated avx2");
        $check(Emulated::<8, true, false>, "emulated avx-vnni");
        $check(Emulated::<16, true, false>, "emulated avx512");
        $check(Emulated::<16, true, true>, "emulated avx512-bf16");
    };
}

const PACKED_TYPES: [sys::ggml_type; 3] = [sys::GGML_TYPE_Q4_0, sys::GGML_TYPE_Q6_K, sys::GGML_TYPE_Q8_0];

struct Graph {
    context: *mut sys::ggml_context,
    random: fastrand::Rng,
}

impl Graph {
    fn new() -> Self {
        let params = sys::ggml_init_params { mem_size: 64 << 20, mem_buffer: std::ptr::null_mut(), no_alloc: false };
        // SAFETY: plain set-up.
        Self { context: unsafe { sys::ggml_init(params) }, random: fastrand::Rng::with_seed(1) }
    }

    /// A tensor of these values, and the values as its type rounds them. A matrix is packed if it can be.
    fn tensor(&self, kind: sys::ggml_type, shape: [usize; 3], mut values: Vec<f32>) -> (*mut ggml_tensor, Vec<f32>) {
        let [width, height, depth] = shape.map(|size| size as i64);
        // SAFETY: `values` has the tensor's size.
        unsafe {
            let tensor = sys::ggml_new_tensor_3d(self.context, kind, width, height, depth);
            sys::ggml_quantize_chunk(kind, values.as_ptr(), (*tensor).data, 0, height * depth, width, std::ptr::null());
            if let Some(to_float) = (*sys::ggml_get_type_traits(kind)).to_float {
                to_float((*tensor).data, values.as_mut_ptr(), values.len() as i64);
            }
            if matrix::format(&*tensor).is_some() {
                let plain = std::slice::from_raw_parts((*tensor).data.cast::<u8>(), sys::ggml_nbytes(tensor)).to_vec();
                pack(&*tensor, plain.as_ptr());
            }
            (tensor, values)
        }
    }

    fn random(&mut self, kind: sys::ggml_type, shape: [usize; 3]) -> (*mut ggml_tensor, Vec<f32>) {
        let values = (0..shape.iter().product::<usize>()).map(|_| 2.0 * self.random.f32() - 1.0).collect();
        self.tensor(kind, shape, values)
    }

    /// What our kernel computes, or `None` if it leaves the operation to ggml.
    fn run(&self, processor: impl Processor, output: *mut ggml_tensor) -> Option<&[f32]> {
        let mut work = vec![0u64; 1 << 16];
        let share = Share { thread: 0, threads: 1, work: work.as_mut_ptr().cast(), pool: std::ptr::null_mut() };
        // SAFETY: `output` is a tensor of floats in this context, and no test needs a larger work area.
        unsafe {
            let values = || std::slice::from_raw_parts((*output).data.cast(), sys::ggml_nelements(output) as usize);
            compute_on(processor, &*output, share).map(|_| values())
        }
    }

    fn product(&self, processor: impl Processor, weights: *mut ggml_tensor, tokens: *mut ggml_tensor) -> &[f32] {
        // SAFETY: the tests' shapes agree.
        self.run(processor, unsafe { sys::ggml_mul_mat(self.context, weights, tokens) }).unwrap()
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: no tensor outlives the graph.
        unsafe { sys::ggml_free(self.context) }
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[test]
fn products_agree_with_plain_arithmetic() {
    fn check(processor: impl Processor, name: &str) {
        let mut graph = Graph::new();
        for kind in PACKED_TYPES {
            for [tokens, depth] in [[1, 1], [2, 1], [7, 1], [3, 2], [67, 1]] {
                let (weights, weight_values) = graph.random(kind, [512, 96, 1]);
                // Whole 127ths with a one in each block are not changed by rounding, so the check can be tight.
                let mut value = |at| if at % 32 == 0 { 1.0 } else { f32::from(graph.random.i8(-127..)) / 127.0 };
                let values = (0..512 * tokens * depth).map(&mut value).collect();
                let (inputs, values) = graph.tensor(sys::GGML_TYPE_F32, [512, tokens, depth], values);
                let due = values.chunks(512).flat_map(|token| weight_values.chunks(512).map(|row| dot(row, token)));
                for (found, due) in graph.product(processor, weights, inputs).iter().zip(due) {
                    assert!((found - due).abs() < 1e-3, "{found} against {due}: {name}, type {kind}, {tokens} tokens");
                }
            }
        }
    }
    on_every_processor!(check);
}

#[test]
fn the_largest_sums_do_not_overflow_and_a_spoiled_token_stays_spoiled() {
    fn check(processor: impl Processor, name: &str) {
        let graph = Graph::new();
        for kind in PACKED_TYPES {
            // The first weight of a run sets its scale's sign, so the rest are at one or the other end of their range.
            let weight = |at: usize| if at < 16 * 256 || at.is_multiple_of(16) { 1.0 } else { -1.0 };
            let (weights, weight_values) = graph.tensor(kind, [256, 32, 1], (0..32 * 256).map(weight).collect());
            let mut values = [[1.0; 256], [-1.0; 256], [0.0; 256], [1.0; 256]].concat();
            values[3 * 256 + 40] = f32::NAN;
            let (inputs, values) = graph.tensor(sys::GGML_TYPE_F32, [256, 4, 1], values);
            let due = values.chunks(256).flat_map(|token| weight_values.chunks(256).map(|row| dot(row, token)));
            for (found, due) in graph.product(processor, weights, inputs).iter().zip(due) {
                let agrees = if due.is_nan() { found.is_nan() } else { (found - due).abs() < 1e-2 };
                assert!(agrees, "{found} against {due}: {name}, type {kind}");
            }
        }
    }
    on_every_processor!(check);
}

#[test]
fn a_packed_matrix_gives_its_rows_back() {
    let mut graph = Graph::new();
    for kind in PACKED_TYPES {
        let (weights, values) = graph.random(kind, [512, 64, 1]);
        // SAFETY: the row numbers fill their tensor.
        let lookup = unsafe {
            let numbers = sys::ggml_new_tensor_1d(graph.context, sys::GGML_TYPE_I32, 3);
            (*numbers).data.cast::<[i32; 3]>().write([63, 0, 33]);
            sys::ggml_get_rows(graph.context, weights, numbers)
        };
        let due = [63, 0, 33].map(|row| &values[512 * row..][..512]).concat();
        assert_eq!(graph.run(Emulated::<8, false, false>, lookup), Some(&due[..]));
    }
}

#[test]
fn attention_agrees_with_plain_arithmetic_under_any_mask() {
    fn check(processor: impl Processor, name: &str) {
        let (mut graph, kind) = (Graph::new(), attention::cell_type(processor.has_bf16()));
        let shapes =
            [[128, 1, 8, 2, 300], [64, 37, 9, 3, 256], [128, 27, 4, 1, 150], [32, 70, 2, 2, 70], [80, 6, 4, 1, 9]];
        for [width, tokens, heads, key_heads, cells] in shapes {
            let (queries, query_values) = graph.random(sys::GGML_TYPE_F32, [width, tokens, heads]);
            let (keys, key_values) = graph.random(kind, [width, cells, key_heads]);
            let (values, value_values) = graph.random(kind, [width, cells, key_heads]);
            let entry = |at: usize| match at % cells {
                0..5 | 20..40 => 0.0,
                40..60 => f32::NEG_INFINITY,
                _ => [0.0, -1.5, 0.75, f32::NEG_INFINITY][graph.random.usize(..4)],
            };
            let entries = (0..tokens * cells).map(entry).collect();
            let (mask, entries) = graph.tensor(sys::GGML_TYPE_F16, [cells, tokens, 1], entries);
            // SAFETY: the shapes agree.
            let output = unsafe { sys::ggml_flash_attn_ext(graph.context, queries, keys, values, mask, 0.5, 0.0, 0.0) };
            let tolerance = if processor.has_bf16() { 0.02 } else { 2e-4 };
            for (at, found) in graph.run(processor, output).unwrap().chunks(width).enumerate() {
                let (token, head) = (at / heads, at % heads);
                let query = &query_values[(head * tokens + token) * width..][..width];
                let cache = head * key_heads / heads * cells * width;
                let score =
                    |cell| 0.5 * dot(query, &key_values[cache + cell * width..]) + entries[token * cells + cell];
                let weights: Vec<f32> = (0..cells).map(|cell| score(cell).exp()).collect();
                for (dimension, found) in found.iter().enumerate() {
                    let column: Vec<f32> = value_values[cache + dimension..].iter().step_by(width).copied().collect();
                    let due = dot(&weights, &column) / weights.iter().sum::<f32>();
                    assert!((found - due).abs() < tolerance, "{found} against {due}: {name}, width {width}");
                }
            }
        }
    }
    on_every_processor!(check);
}

#[test]
fn attention_with_a_feature_that_the_kernel_lacks_is_left_to_ggml() {
    let (mut graph, processor) = (Graph::new(), Emulated::<8, false, false>);
    let (queries, _) = graph.random(sys::GGML_TYPE_F32, [32, 32, 1]);
    let (cells, _) = graph.random(sys::GGML_TYPE_F16, [32, 32, 1]);
    let (other_cells, _) = graph.random(sys::GGML_TYPE_BF16, [32, 32, 1]);
    // SAFETY: the shapes agree, and the cells' tensor has that of a mask too.
    let is_taken = |queries, keys, position_bias, soft_cap| unsafe {
        let output = sys::ggml_flash_attn_ext(graph.context, queries, keys, keys, cells, 1.0, position_bias, soft_cap);
        graph.run(processor, output).is_some()
    };
    assert!(is_taken(queries, cells, 0.0, 0.0));
    assert!(!is_taken(queries, cells, 8.0, 0.0));
    assert!(!is_taken(queries, cells, 0.0, 50.0));
    assert!(!is_taken(queries, other_cells, 0.0, 0.0));
    // SAFETY: it is a square tensor of this context.
    assert!(!is_taken(unsafe { sys::ggml_transpose(graph.context, queries) }, cells, 0.0, 0.0));
}

#[test]
fn ggml_packs_each_type_and_hands_us_its_products() {
    assert!(install().unwrap().is_some());
    let mut graph = Graph::new();
    for (kind, name) in PACKED_TYPES.into_iter().zip(KernelName::ALL) {
        let (inputs, values) = graph.random(sys::GGML_TYPE_F32, [512, 5, 1]);
        // With a depth of two, the tensor stays in ggml's own layout.
        let (plain, weight_values) = graph.random(kind, [512, 320, 2]);
        let before = name.runs();
        // SAFETY: these are the steps by which llama.cpp loads a weight and multiplies by it.
        let found = unsafe {
            let backend = sys::ggml_backend_cpu_reg();
            let address = sys::ggml_backend_reg_get_proc_address(backend, c"ggml_backend_dev_get_extra_bufts".as_ptr());
            let list = std::mem::transmute::<*mut c_void, sys::ggml_backend_dev_get_extra_bufts_t>(address).unwrap();
            let buffer = sys::ggml_backend_buft_alloc_buffer(*list(sys::ggml_backend_reg_dev_get(backend, 0)), 1 << 20);
            let weights = sys::ggml_new_tensor_2d(graph.context, kind, 512, 640);
            ((*weights).buffer, (*weights).data) = (buffer, sys::ggml_backend_buffer_get_base(buffer));
            sys::ggml_backend_tensor_set(weights, (*plain).data, 0, sys::ggml_nbytes(weights));
            let (output, nodes) =
                (sys::ggml_mul_mat(graph.context, weights, inputs), sys::ggml_new_graph(graph.context));
            sys::ggml_build_forward_expand(nodes, output);
            sys::ggml_graph_compute_with_ctx(graph.context, nodes, 3);
            sys::ggml_backend_buffer_free(buffer);
            std::slice::from_raw_parts((*output).data.cast::<f32>(), 5 * 640)
        };
        assert!(name.runs() > before, "{name:?} did not run");
        let due = values.chunks(512).flat_map(|token| weight_values.chunks(512).map(|row| dot(row, token)));
        assert!(found.iter().zip(due).all(|(found, due)| (found - due).abs() < 0.15), "{name:?}");
    }
}
