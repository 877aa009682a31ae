#include <stdio.h>
#include <stdlib.h>

#include "core/sha256.h"
#include "support/suite.h"

static const char *finish(geok_sha256 *hash) {
    static char text[2 * GEOK_SHA256_BYTES + 1];
    uint8_t digest[GEOK_SHA256_BYTES];
    geok_sha256_finish(hash, digest);
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(text + 2 * i, 3, "%02x", digest[i]);
    return text;
}

/* NIST's examples, and runs of 'a' around the lengths where the padding takes another block. */
static const struct {
    const char *text;
    size_t repeats;
    const char *digest;
} vectors[] = {
    {"", 1, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
    {"abc", 1, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
    {"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq", 1,
     "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1"},
    {"a", 55, "9f4390f8d30c2dd92ec9f095b65e2b9ae9b0a925a5258e241c9f1e910f734318"},
    {"a", 56, "b35439a4ac6f0948b6d6f9e3c6af0f5f590ce20f1bde7090ef7970686ec6738a"},
    {"a", 63, "7d3e74a05d7db15bce4ad9ec0658ea98e3f06eeecf16b4c6fff2da457ddc2f34"},
    {"a", 64, "ffe054fe7ae0cb6dc65c3af9b61d5209f439851db43d0ba5997337df154668eb"},
    {"a", 1000000, "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"},
};

START_TEST(matches_known_digests) {
    geok_sha256 hash;
    geok_sha256_start(&hash);
    for (size_t i = 0; i < vectors[_i].repeats; i++)
        geok_sha256_add(&hash, vectors[_i].text, strlen(vectors[_i].text));
    ck_assert_str_eq(finish(&hash), vectors[_i].digest);
}
END_TEST

START_TEST(does_not_depend_on_how_the_input_is_split) {
    uint8_t bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)i;
    for (size_t split = 0; split <= sizeof bytes; split++) {
        geok_sha256 hash;
        geok_sha256_start(&hash);
        geok_sha256_add(&hash, bytes, split);
        geok_sha256_add(&hash, bytes + split, sizeof bytes - split);
        ck_assert_str_eq(finish(&hash),
                         "40aff2e9d2d8922e47afd4648e6967497158785fbd1da870e7110266bf944880");
    }
}
END_TEST

TEST_SUITE(core, sha256) {
    ADD_LOOP(matches_known_digests, ON_HOST, GEOK_COUNT(vectors));
    ADD_TEST(does_not_depend_on_how_the_input_is_split, ON_HOST);
}
