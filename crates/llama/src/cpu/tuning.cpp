// Two changes to ggml's CPU backend that its public interface has no setting for.

#include <sys/mman.h>

#include <cstdint>
#include <mutex>

#include "ggml-backend-impl.h"
#include "ggml-cpu.h"

namespace {

const uintptr_t HUGE_PAGE = 2 << 20;

decltype(ggml_backend_buffer_type_i::alloc_buffer) stock_allocate;
decltype(ggml_backend_device_i::init_backend) stock_start;
decltype(ggml_backend_i::graph_compute) stock_compute;

thread_local int thread_limit = 0;

// Every pass reads all the weights and much of the cache, and small pages miss the TLB.
ggml_backend_buffer_t allocate_huge_pages(ggml_backend_buffer_type_t type, size_t size) {
    ggml_backend_buffer_t buffer = stock_allocate(type, size);
    if (buffer && size >= 8 * HUGE_PAGE) {
        const auto base = reinterpret_cast<uintptr_t>(ggml_backend_buffer_get_base(buffer));
        const uintptr_t first = GGML_PAD(base, HUGE_PAGE);
        madvise(reinterpret_cast<void *>(first), (base + size - first) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
    return buffer;
}

// llama.cpp sets its own count again before each graph.
ggml_status compute_within_limit(ggml_backend_t backend, ggml_cgraph * graph) {
    if (thread_limit > 0) {
        ggml_backend_cpu_set_n_threads(backend, thread_limit);
    }
    return stock_compute(backend, graph);
}

ggml_backend_t start(ggml_backend_dev_t device, const char * params) {
    ggml_backend_t backend = stock_start(device, params);
    if (backend) {
        backend->iface.graph_compute = compute_within_limit;
    }
    return backend;
}

}  // namespace

extern "C" void groundfloor_tune_cpu() {
    static std::once_flag once;
    std::call_once(once, [] {
        ggml_backend_buffer_type_t type = ggml_backend_cpu_buffer_type();
        stock_allocate = type->iface.alloc_buffer;
        type->iface.alloc_buffer = allocate_huge_pages;

        ggml_backend_t backend = ggml_backend_cpu_init();
        stock_compute = backend->iface.graph_compute;
        stock_start = backend->device->iface.init_backend;
        backend->device->iface.init_backend = start;
        ggml_backend_free(backend);
    });
}

extern "C" void groundfloor_limit_threads(int most) {
    thread_limit = most;
}
