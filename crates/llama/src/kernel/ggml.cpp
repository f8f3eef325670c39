// Adds our kernels to ggml's CPU backend, as one more kind of buffer for weights. The arithmetic is all in Rust.
// ggml's interface for this is C++ and private, so this file is compiled against its headers, and a change there
// breaks the build rather than the results.

#include "ggml-cpu.h"
#include "ggml-cpu/traits.h"

namespace {

// `mod.rs` declares the same two.
struct Share {
    size_t thread, threads;
    void * work;
    ggml_threadpool * pool;
};

struct Callbacks {
    bool (*supports)(const ggml_tensor * operation);
    void (*pack)(const ggml_tensor * weights, const void * bytes);
    size_t (*work_bytes)(const ggml_tensor * product);
    bool (*compute)(const ggml_tensor * operation, const Share * share);
};

const Callbacks * callbacks;
ggml_backend_buffer_type packed_type;

bool is_packed(const ggml_tensor * tensor) {
    return tensor && tensor->buffer && tensor->buffer->buft == &packed_type;
}

struct Kernels : ggml::cpu::extra_buffer_type, ggml::cpu::tensor_traits {
    bool supports_op(ggml_backend_dev_t, const ggml_tensor * operation) override {
        return is_packed(operation->src[0]) && !is_packed(operation->src[1]) && callbacks->supports(operation);
    }

    ggml::cpu::tensor_traits * get_tensor_traits(const ggml_tensor * operation) override {
        return is_packed(operation->src[0]) || operation->op == GGML_OP_FLASH_ATTN_EXT ? this : nullptr;
    }

    // For attention, ggml must still set aside the room that its own kernel would need.
    bool work_size(int, const ggml_tensor * operation, size_t & size) override {
        if (operation->op != GGML_OP_MUL_MAT) {
            return false;
        }
        size = callbacks->work_bytes(operation);
        return true;
    }

    bool compute_forward(ggml_compute_params * params, ggml_tensor * operation) override {
        if (params->use_ref && !is_packed(operation->src[0])) {
            return false;
        }
        const Share share = { size_t(params->ith), size_t(params->nth), params->wdata, params->threadpool };
        return callbacks->compute(operation, &share);
    }
};

void set_tensor(ggml_backend_buffer_t, ggml_tensor * weights, const void * bytes, size_t offset, size_t size) {
    GGML_ASSERT(offset == 0 && size == ggml_nbytes(weights));
    callbacks->pack(weights, bytes);
}

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t size) {
    ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
    if (buffer) {
        buffer->buft = type;
        buffer->iface.set_tensor = set_tensor;
        buffer->iface.get_tensor = nullptr;
        buffer->iface.cpy_tensor = nullptr;
    }
    return buffer;
}

}  // namespace

// False if llama.cpp has already taken its copy of the list, and so will never pack a weight for us.
extern "C" bool groundfloor_add_kernels(const Callbacks * given) {
    callbacks = given;
    packed_type.iface.get_name = [](ggml_backend_buffer_type_t) { return "CPU_GROUNDFLOOR"; };
    packed_type.iface.get_alignment = [](ggml_backend_buffer_type_t) { return size_t(64); };
    packed_type.iface.alloc_buffer = allocate;
    packed_type.device = ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0);
    packed_type.context = static_cast<ggml::cpu::extra_buffer_type *>(new Kernels);

    auto & types = ggml_backend_cpu_get_extra_buffer_types();
    types.insert(types.begin(), &packed_type);
    auto copy_of_list = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
        ggml_backend_reg_get_proc_address(ggml_backend_cpu_reg(), "ggml_backend_dev_get_extra_bufts"));
    return copy_of_list(packed_type.device)[0] == &packed_type;
}

extern "C" void groundfloor_wait_for_all(ggml_threadpool * pool) {
    ggml_barrier(pool);
}
