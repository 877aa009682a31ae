#include "jit/state.h"

#include <pthread.h>
#include <uv.h>

static geok_state state;
static geok_claim *claims;

static uv_once_t once = UV_ONCE_INIT;
static uv_mutex_t lock;
static uv_cond_t claim_dropped;

static void before_fork(void) {
    uv_mutex_lock(&lock);
}

/* The threads that held claims, or waited for them, do not exist here. */
static void in_forked_child(void) {
    claims = NULL;
    uv_cond_init(&claim_dropped);
    uv_mutex_unlock(&lock);
}

static void start(void) {
    uv_mutex_init(&lock);
    uv_cond_init(&claim_dropped);
    pthread_atfork(before_fork, geok_state_unlock, in_forked_child);
}

geok_state *geok_state_peek(void) {
    return &state;
}

geok_state *geok_state_lock(void) {
    uv_once(&once, start);
    uv_mutex_lock(&lock);
    return &state;
}

void geok_state_unlock(void) {
    uv_mutex_unlock(&lock);
}

static geok_claim **find_claim(const void *subject) {
    geok_claim **link = &claims;
    while (*link && (*link)->subject != subject)
        link = &(*link)->next;
    return link;
}

void geok_claim_take(geok_claim *claim, const void *subject) {
    geok_state_lock();
    while (*find_claim(subject))
        uv_cond_wait(&claim_dropped, &lock);
    *claim = (geok_claim){subject, claims};
    claims = claim;
    geok_state_unlock();
}

void geok_claim_drop(geok_claim *claim) {
    geok_state_lock();
    geok_claim **link = find_claim(claim->subject);
    if (*link == claim)
        *link = claim->next;
    uv_cond_broadcast(&claim_dropped);
    geok_state_unlock();
}
