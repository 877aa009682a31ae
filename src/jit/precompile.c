#include "jit/precompile.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "core/log.h"
#include "core/memory.h"
#include "core/size.h"

#define MOST_THREADS 256

typedef enum verdict {
    WAITING,
    DEFERRED, /* another process is on it, so it went to the back of the queue */
    COMPILED,
    CACHED,
    FAILED
} verdict;

/* One kernel for one target. */
typedef struct task {
    const geok_kernel *kernel;
    const geok_order *order;
    verdict verdict;
    int major;        /* of the compiler that built it */
    uint64_t charged; /* to the cache's size cap */
    geok_status status;
    char *error;
    bool fatal; /* the cache failed, as it would for all the rest */
    struct task *next;
} task;

typedef struct queue {
    task *first;
    task *last;
} queue;

typedef struct run {
    const geok_precompile_plan *plan;
    atomic_bool announced;
    atomic_bool stopped;

    uv_mutex_t lock; /* guards the next three */
    queue waiting;
    queue finished;
    size_t workers;
    uv_cond_t changed;

    /* The calling thread's own. */
    geok_precompile_result *result;
    bool cancelled;
    uint64_t charged;
    geok_status status;
    char *error;
} run;

static void push(queue *tasks, task *added) {
    added->next = NULL;
    *(tasks->first ? &tasks->last->next : &tasks->first) = added;
    tasks->last = added;
}

static task *pop(queue *tasks) {
    task *first = tasks->first;
    if (first)
        tasks->first = first->next;
    return first;
}

/* Notes who built a cubin, and lets go of it. */
static verdict settle(task *job, geok_binary *binary, verdict how) {
    job->major = binary->compiler.major;
    geok_binary_free(binary);
    return how;
}

static verdict fail(task *job, geok_status status, bool fatal) {
    job->status = status;
    job->error = strdup(geok_last_error());
    job->fatal = fatal;
    return FAILED;
}

static bool is_built(const run *r, task *job, const geok_cache_key *key) {
    const geok_cache_query query = {.only_by = &job->order->compiler->id};
    geok_cache_hit hit = {0};
    if (geok_cache_find(&r->plan->setup->cache, key, query, &hit) != GEOK_CACHE_HIT)
        return false;
    job->charged = hit.charged;
    settle(job, &hit.binary, CACHED);
    return true;
}

static verdict compile(run *r, task *job, const geok_cache_key *key) {
    const geok_cache *cache = &r->plan->setup->cache;
    const geok_order *order = job->order;
    const geok_compiler_id *id = &order->compiler->id;
    if (!r->plan->progress && !atomic_exchange(&r->announced, true))
        geok_log(GEOK_LOG_INFO, "precompiling kernels for %s%s with %s %d.%d; cache: %s",
                 order->target.name, r->plan->order_count > 1 ? " and other targets" : "", id->kind,
                 id->major, id->minor, cache->dir);
    geok_binary binary = {0};
    geok_status status =
        geok_compile(order->compiler, &job->kernel->recipe, &order->target, &binary, NULL);
    if (status != GEOK_OK)
        return fail(job, geok_blame(job->kernel->name, status), false);
    status =
        geok_cache_store(cache, key, job->kernel->name, order->target.name, &binary, &job->charged);
    return settle(job, &binary, status == GEOK_OK ? COMPILED : fail(job, status, true));
}

static verdict build(run *r, task *job) {
    const geok_cache *cache = &r->plan->setup->cache;
    const geok_sha256 seed = geok_cache_seed(&job->kernel->recipe);
    const geok_cache_key key = geok_cache_key_for(&seed, job->order->target.name);
    if (is_built(r, job, &key))
        return CACHED;
    const geok_status prepared = geok_cache_prepare(cache);
    if (prepared != GEOK_OK)
        return fail(job, prepared, true);
    const bool patient = job->verdict == DEFERRED;
    geok_cache_lock lock =
        geok_obtain_lock(r->plan->setup, &key, patient ? GEOK_CACHE_LOCK_WAIT_MS : 0);
    verdict how = DEFERRED;
    if (patient || !lock.busy)
        how = is_built(r, job, &key) ? CACHED : compile(r, job, &key);
    geok_cache_unlock(&lock);
    return how;
}

static verdict look_up(const run *r, task *job) {
    geok_cache_hit hit = {0};
    const geok_cache_outcome outcome =
        geok_obtain_cached(r->plan->setup, job->kernel, &job->order->audience, false, &hit);
    if (outcome == GEOK_CACHE_HIT)
        return settle(job, &hit.binary, CACHED);
    return fail(job, geok_obtain_refuse(outcome, geok_last_error(), job->order->why_no_compiler),
                false);
}

/* Does the next task. False if there is none. */
static bool work_once(run *r) {
    uv_mutex_lock(&r->lock);
    task *job = r->stopped ? NULL : pop(&r->waiting);
    uv_mutex_unlock(&r->lock);
    if (!job)
        return false;
    job->verdict = job->order->compiler ? build(r, job) : look_up(r, job);
    if (job->fatal)
        r->stopped = true;
    uv_mutex_lock(&r->lock);
    push(job->verdict == DEFERRED ? &r->waiting : &r->finished, job);
    uv_cond_signal(&r->changed);
    uv_mutex_unlock(&r->lock);
    return true;
}

static void work(void *argument) {
    run *r = argument;
    while (work_once(r))
        continue;
    uv_mutex_lock(&r->lock);
    r->workers--;
    uv_cond_signal(&r->changed);
    uv_mutex_unlock(&r->lock);
}

static void keep_first_failure(run *r, geok_status status, const char *error) {
    if (r->error)
        return;
    r->status = status;
    r->error = strdup(error ? error : "the host is out of memory");
}

static void check_fit(run *r) {
    const geok_cache *cache = &r->plan->setup->cache;
    if (r->charged <= cache->max_size || r->result->compiled == 0)
        return;
    geok_set_error("these kernels take more than the %s that GEOK_CACHE_MAX_SIZE allows in %s; "
                   "raise it, or name fewer ops or targets",
                   geok_size_format(cache->max_size).text, cache->dir);
    keep_first_failure(r, GEOK_ERR_CACHE, geok_last_error());
    r->stopped = true;
}

static void tally(run *r, task *job) {
    geok_precompile_result *result = r->result;
    result->compiled += job->verdict == COMPILED;
    result->cached += job->verdict == CACHED;
    result->failed += job->verdict == FAILED;
    if (job->verdict == FAILED) {
        geok_log(GEOK_LOG_DEBUG, "%s", job->error ? job->error : job->kernel->name);
        keep_first_failure(r, job->status, job->error);
        free(job->error);
    } else if (job->major * 1000 > result->min_driver) {
        result->min_driver = job->major * 1000;
    }
    r->charged += job->charged;
    check_fit(r);

    const geok_precompile_plan *plan = r->plan;
    if (!plan->progress || r->cancelled)
        return;
    if (!plan->progress(result, job->kernel->name, job->order->target.name, plan->user)) {
        keep_first_failure(r, GEOK_ERR_CANCELLED, "the progress callback returned false");
        r->cancelled = true;
        r->stopped = true;
    }
}

/* Reports tasks as they finish, until none is finished and no worker is left. */
static void tally_all(run *r) {
    uv_mutex_lock(&r->lock);
    while (r->finished.first || r->workers > 0) {
        task *job = pop(&r->finished);
        if (!job) {
            uv_cond_wait(&r->changed, &r->lock);
            continue;
        }
        uv_mutex_unlock(&r->lock);
        tally(r, job);
        uv_mutex_lock(&r->lock);
    }
    uv_mutex_unlock(&r->lock);
}

/* With one job, or where no thread can be started, the calling thread does the work. */
static void work_through(run *r) {
    const uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, GEOK_COMPILE_STACK_BYTES};
    uv_thread_t threads[MOST_THREADS];
    const size_t wanted = r->plan->jobs < r->result->total ? r->plan->jobs : r->result->total;
    size_t started = 0;
    uv_mutex_lock(&r->lock);
    while (wanted > 1 && started < wanted && started < MOST_THREADS &&
           uv_thread_create_ex(&threads[started], &options, work, r) == 0)
        started++;
    r->workers = started;
    uv_mutex_unlock(&r->lock);
    do
        tally_all(r);
    while (work_once(r));
    for (size_t i = 0; i < started; i++)
        uv_thread_join(&threads[i]);
}

static geok_status conclude(run *r) {
    geok_precompile_result *result = r->result;
    if (r->status == GEOK_OK)
        return GEOK_OK;
    if (r->status != GEOK_ERR_CANCELLED)
        result->failed = result->total - result->compiled - result->cached;
    const char *error = r->error ? r->error : geok_status_string(r->status);
    if (result->failed > 1 && !r->stopped)
        geok_set_error("%zu of %zu kernels failed. The first: %s", result->failed, result->total,
                       error);
    else
        geok_set_error("%s", error);
    free(r->error);
    return r->status;
}

geok_status geok_precompile_run(const geok_precompile_plan *plan, geok_precompile_result *result) {
    task *tasks = calloc(plan->order_count * plan->kernel_count + 1, sizeof *tasks);
    if (!tasks)
        return GEOK_OUT_OF_MEMORY();
    run r = {.plan = plan, .result = result};
    for (size_t o = 0; o < plan->order_count; o++) {
        for (size_t k = 0; k < plan->kernel_count; k++) {
            if (!geok_kernel_is_for(plan->kernels[k], plan->orders[o].target.capability))
                continue;
            tasks[result->total] = (task){.kernel = plan->kernels[k], .order = &plan->orders[o]};
            push(&r.waiting, &tasks[result->total++]);
        }
    }
    uv_mutex_init(&r.lock);
    uv_cond_init(&r.changed);
    work_through(&r);
    uv_cond_destroy(&r.changed);
    uv_mutex_destroy(&r.lock);
    free(tasks);
    return conclude(&r);
}
