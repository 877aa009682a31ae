/* What compiling with NVRTC may not do to its host. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#include "compiler/compilers.h"
#include "compiler/shield.h"
#include "support/fake_gpu.h"

#define THREADS 4
#define SMALL_STACK ((size_t)256 << 10)

/* Deep enough that NVRTC's front end overflows a small stack. */
static const char source[] =
    "template <int N> struct depth { static const int value = depth<N - 1>::value + 1; };\n"
    "template <> struct depth<0> { static const int value = 0; };\n"
    "__global__ void k(int *x) { *x = depth<150>::value; }\n";

static const geok_compiler *compiler;
static atomic_int finished, succeeded;
static uv_thread_t threads[THREADS];
/* To ThreadSanitizer, a thread that ended unjoined before a fork is a leak in the child. */
static uv_sem_t may_end;

static void compile_thrice(void *unused) {
    (void)unused;
    for (int i = 0; i < 3; i++, finished++)
        succeeded += compile_text(compiler, source, "k") == GEOK_OK;
    uv_sem_wait(&may_end);
}

static void start_compiling(void) {
    compiler = real_compiler(GEOK_COMPILER_NVRTC);
    ck_assert_int_eq(uv_sem_init(&may_end, 0), 0);
    const uv_thread_options_t small = {UV_THREAD_HAS_STACK_SIZE, SMALL_STACK};
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(uv_thread_create_ex(&threads[i], &small, compile_thrice, NULL), 0);
}

static void finish_compiling(void) {
    for (int i = 0; i < THREADS; i++)
        uv_sem_post(&may_end);
    for (int i = 0; i < THREADS; i++)
        uv_thread_join(&threads[i]);
    ck_assert_int_eq(succeeded, 3L * THREADS);
}

static void on_signal(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
}

static void install_handler(int number) {
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigemptyset(&action.sa_mask);
    sigaddset(&action.sa_mask, SIGUSR1);
    ck_assert_int_eq(sigaction(number, &action, NULL), 0);
}

static bool has_handler(int number) {
    struct sigaction now;
    return sigaction(number, NULL, &now) == 0 && now.sa_sigaction == on_signal &&
           (now.sa_flags & (SA_SIGINFO | SA_ONSTACK | SA_RESTART)) == (SA_SIGINFO | SA_ONSTACK) &&
           sigismember(&now.sa_mask, SIGUSR1) && !sigismember(&now.sa_mask, number);
}

static const int signals[] = {SIGINT, SIGTERM, SIGXFSZ, SIGHUP, SIGQUIT, SIGPIPE, SIGCHLD, SIGUSR2};

START_TEST(leaves_handlers_limits_and_the_driver_alone) {
    const fake_driver *driver = use_fake_gpus("90");
    for (size_t i = 0; i < GEOK_COUNT(signals); i++)
        install_handler(signals[i]);
    struct rlimit before, during;
    ck_assert_int_eq(getrlimit(RLIMIT_STACK, &before), 0);
    start_compiling();
    for (; finished < 3 * THREADS; uv_sleep(1))
        ck_assert(getrlimit(RLIMIT_STACK, &during) == 0 && during.rlim_cur == before.rlim_cur);
    finish_compiling();
    for (size_t i = 0; i < GEOK_COUNT(signals); i++)
        ck_assert_msg(has_handler(signals[i]), "signal %d lost its handler", signals[i]);
    ck_assert_int_eq(driver->inits, 0);
}
END_TEST

START_TEST(keeps_a_handler_that_the_host_sets_meanwhile) {
    geok_shield_enter();
    install_handler(SIGINT);
    geok_shield_leave();
    ck_assert(has_handler(SIGINT));
}
END_TEST

/* ThreadSanitizer lets no child of a threaded process start a thread. */
#ifdef __SANITIZE_THREAD__
#define CHILD_COMPILES false
#else
#define CHILD_COMPILES true
#endif

START_TEST(a_child_forked_during_compiles_can_compile) {
    install_handler(SIGTERM);
    start_compiling();
    for (int forks = 0; forks < 3; forks++) {
        uv_sleep(10);
        const pid_t child = fork();
        if (child == 0) {
            signal(SIGALRM, SIG_DFL);
            alarm(120);
            _exit(!has_handler(SIGTERM) ||
                  (CHILD_COMPILES && compile_text(compiler, source, "k") != GEOK_OK));
        }
        int status;
        ck_assert_int_eq(waitpid(child, &status, 0), child);
        ck_assert_int_eq(status, 0);
    }
    finish_compiling();
}
END_TEST

TEST_SUITE(compiler, shield) {
    ADD_TEST(keeps_a_handler_that_the_host_sets_meanwhile, ON_HOST);
    if (!has_compiler(GEOK_COMPILER_NVRTC))
        return;
    ADD_TEST(leaves_handlers_limits_and_the_driver_alone, ON_HOST);
    ADD_TEST(a_child_forked_during_compiles_can_compile, ON_HOST);
}
