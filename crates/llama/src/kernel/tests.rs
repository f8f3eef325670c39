//! Each kernel against plain arithmetic, as ggml's own graph runner calls it.

use super::*;

struct Graph(*mut sys::ggml_context, fastrand::Rng);

impl Graph {
    fn new() -> Self {
        let params = sys::ggml_init_params { mem_size: 64 << 20, mem_buffer: std::ptr::null_mut(), no_alloc: false };
        // SAFETY: plain set-up.
        Self(unsafe { (sys::ggml_cpu_init(), sys::ggml_init(params)).1 }, fastrand::Rng::with_seed(1))
    }

    /// A tensor of these values, and the values as its type rounds them.
    fn tensor(&self, kind: sys::ggml_type, shape: [usize; 3], mut values: Vec<f32>) -> (*mut ggml_tensor, Vec<f32>) {
        let [width, height, depth] = shape.map(|size| size as i64);
        // SAFETY: `values` has the tensor's size.
        unsafe {
            let tensor = sys::ggml_new_tensor_3d(self.0, kind, width, height, depth);
            sys::ggml_quantize_chunk(kind, values.as_ptr(), (*tensor).data, 0, height * depth, width, std::ptr::null());
            if let Some(to_float) = (*sys::ggml_get_type_traits(kind)).to_float {
                to_float((*tensor).data, values.as_mut_ptr(), values.len() as i64);
            }
            (tensor, values)
        }
    }

    fn random(&mut self, kind: sys::ggml_type, shape: [usize; 3]) -> (*mut ggml_tensor, Vec<f32>) {
        let values = (0..shape.iter().product::<usize>()).map(|_| 2.0 * self.1.f32() - 1.0).collect();
        self.tensor(kind, shape, values)
    }

    fn run(&self, output: *mut ggml_tensor) -> &[f32] {
        // SAFETY: `output` is a tensor of floats in this context.
        unsafe {
            let graph = sys::ggml_new_graph(self.0);
            sys::ggml_build_forward_expand(graph, output);
            sys::ggml_graph_compute_with_ctx(self.0, graph, 2);
            std::slice::from_raw_parts((*output).data.cast(), sys::ggml_nelements(output) as usize)
        }
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[test]
fn six_bit_products_agree_with_plain_arithmetic() {
    let mut graph = Graph::new();
    for tokens in [1, 2, 7, 12] {
        let (weights, weight_values) = graph.random(sys::GGML_TYPE_Q6_K, [512, 75, 1]);
        let (inputs, input_values) = graph.random(sys::GGML_TYPE_F32, [512, tokens, 1]);
        // SAFETY: the shapes agree.
        let found = graph.run(unsafe { sys::ggml_mul_mat(graph.0, weights, inputs) });
        let due = input_values.chunks(512).flat_map(|input| weight_values.chunks(512).map(|row| dot(row, input)));
        assert!(found.iter().zip(due).all(|(found, due)| (found - due).abs() < 0.15), "{tokens} tokens");
    }
}

#[test]
fn attention_agrees_with_plain_arithmetic_under_any_mask() {
    const CELLS: usize = 256;
    let mut graph = Graph::new();
    for (width, tokens, heads, key_heads) in
        [(128, 1, 8, 2), (64, 37, 9, 3), (128, 27, 4, 1), (32, 70, 2, 2), (96, 6, 4, 1)]
    {
        let (queries, query_values) = graph.random(sys::GGML_TYPE_F32, [width, tokens, heads]);
        let (keys, key_values) = graph.random(sys::GGML_TYPE_BF16, [width, CELLS, key_heads]);
        let (values, value_values) = graph.random(sys::GGML_TYPE_BF16, [width, CELLS, key_heads]);
        let is_seen = |at: usize| at % CELLS < 40 || at % CELLS > 100 && graph.1.bool();
        let hidden = (0..tokens * CELLS).map(is_seen).map(|seen| if seen { 0.0 } else { f32::NEG_INFINITY }).collect();
        let (mask, hidden) = graph.tensor(sys::GGML_TYPE_F16, [CELLS, tokens, 1], hidden);
        // SAFETY: the shapes agree.
        let found = graph.run(unsafe { sys::ggml_flash_attn_ext(graph.0, queries, keys, values, mask, 0.5, 0.0, 0.0) });
        for (at, found) in found.chunks(width).enumerate() {
            let (token, head) = (at / heads, at % heads);
            let (query, cache) =
                (&query_values[(head * tokens + token) * width..][..width], head * key_heads / heads * CELLS * width);
            let weight = |cell: usize| {
                (0.5 * dot(query, &key_values[cache + cell * width..]) + hidden[token * CELLS + cell]).exp()
            };
            let weights: Vec<f32> = (0..CELLS).map(weight).collect();
            for (dimension, found) in found.iter().enumerate() {
                let column: Vec<f32> =
                    value_values[cache + dimension..].iter().step_by(width).take(CELLS).copied().collect();
                let due = dot(&weights, &column) / weights.iter().sum::<f32>();
                assert!((found - due).abs() < 0.02, "{found} against {due}, at width {width}");
            }
        }
    }
}
