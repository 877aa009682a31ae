#include "compiler/shield.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <uv.h>

#include "compiler/compiler.h"
#include "core/error.h"

static const int disturbed[] = {SIGINT, SIGTERM, SIGXFSZ};

/* Handlers and fork belong to the process, so this does too. It uses pthreads directly, for their
 * static initialisers. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int running;
    int forking;
    struct sigaction saved[GEOK_COUNT(disturbed)];
} shield = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void before_fork(void) {
    pthread_mutex_lock(&shield.mutex);
    shield.forking++;
    while (shield.running > 0)
        pthread_cond_wait(&shield.changed, &shield.mutex);
}

static void after_fork_in_parent(void) {
    shield.forking--;
    pthread_cond_broadcast(&shield.changed);
    pthread_mutex_unlock(&shield.mutex);
}

static void after_fork_in_child(void) {
    shield.forking = 0;
    pthread_cond_init(&shield.changed, NULL); /* its waiters were not copied */
    pthread_mutex_unlock(&shield.mutex);
}

static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* Whether the host, and not NVRTC, installed a new handler while compiles ran. */
static bool replaced_by_host(const struct sigaction *now, const struct sigaction *saved) {
    if (now->sa_handler == saved->sa_handler || now->sa_handler == SIG_DFL ||
        now->sa_handler == SIG_IGN)
        return false;
    Dl_info owner;
    return !dladdr((void *)now->sa_handler, &owner) || !strstr(owner.dli_fname, "nvrtc");
}

/* Only the first compile to start sees the host's handlers, and only the last to end is sure that
 * NVRTC is done with them. */
void geok_shield_enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&shield.mutex);
    while (shield.forking > 0)
        pthread_cond_wait(&shield.changed, &shield.mutex);
    for (size_t i = 0; shield.running == 0 && i < GEOK_COUNT(disturbed); i++)
        sigaction(disturbed[i], NULL, &shield.saved[i]);
    shield.running++;
    pthread_mutex_unlock(&shield.mutex);
}

void geok_shield_leave(void) {
    pthread_mutex_lock(&shield.mutex);
    shield.running--;
    for (size_t i = 0; shield.running == 0 && i < GEOK_COUNT(disturbed); i++) {
        struct sigaction now;
        if (sigaction(disturbed[i], NULL, &now) == 0 && !replaced_by_host(&now, &shield.saved[i]))
            sigaction(disturbed[i], &shield.saved[i], NULL);
    }
    pthread_cond_broadcast(&shield.changed);
    pthread_mutex_unlock(&shield.mutex);
}

static bool stack_is_large(void) {
    pthread_attr_t attributes;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstacksize(&attributes, &size);
        pthread_attr_destroy(&attributes);
    }
    return size >= GEOK_COMPILE_STACK_BYTES / 2; /* guard pages and TLS come out of it */
}

void geok_shielded(void (*work)(void *), void *argument) {
    const uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, GEOK_COMPILE_STACK_BYTES};
    uv_thread_t thread;
    geok_shield_enter();
    if (!stack_is_large() && uv_thread_create_ex(&thread, &options, work, argument) == 0)
        uv_thread_join(&thread);
    else
        work(argument);
    geok_shield_leave();
}
