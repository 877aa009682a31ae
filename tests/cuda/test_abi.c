/* geok's declarations of the driver against the toolkit's cuda.h. Without a toolkit there is
 * nothing to compare, and the suite is empty. */
#include "support/suite.h"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

#if defined(CUDA_VERSION) && CUDA_VERSION >= 12040
#define CU_NAME(name) OUR_##name
#include "cuda/abi.h"

#define SAME_VALUE(name, value) ck_assert_msg((name) == (value), #name " is %d", (int)(name));

START_TEST(constants_match){GEOK_CUDA_CONSTANTS(SAME_VALUE)} END_TEST

// NOLINTNEXTLINE(bugprone-macro-parentheses): `parameters` is part of a type
#define SAME_TYPE(name, parameters)                                                    \
    ck_assert_msg(__builtin_types_compatible_p(__typeof__(name), CUresult parameters), \
                  #name " has another type");

START_TEST(functions_match){GEOK_CUDA_FUNCTIONS(SAME_TYPE)
                                GEOK_CUDA_OPTIONAL_FUNCTIONS(SAME_TYPE)} END_TEST

/* The toolkit turns a name into the symbol that it links to. Ours must be that symbol already, or
 * the types above would be those of another version. */
#define TEXT(name) #name
#define SAME_SYMBOL(name, parameters) ck_assert_str_eq(#name, TEXT(name));

START_TEST(names_are_symbols){GEOK_CUDA_FUNCTIONS(SAME_SYMBOL)
                                  GEOK_CUDA_OPTIONAL_FUNCTIONS(SAME_SYMBOL)} END_TEST

#define SAME_SIZE(ours, theirs) \
    ck_assert_msg(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs), #theirs)
#define SAME_FIELD(type, field) \
    ck_assert_uint_eq(offsetof(OUR_##type, field), offsetof(type, field))

START_TEST(layouts_match) {
    SAME_SIZE(unsigned, CUresult);
    SAME_SIZE(unsigned, CUstreamCaptureMode);
    SAME_SIZE(unsigned, CUstreamCaptureStatus);
    SAME_SIZE(int, CUdevice);
    SAME_SIZE(unsigned long long, CUdeviceptr);

    SAME_SIZE(OUR_CUlaunchAttribute, CUlaunchAttribute);
    SAME_FIELD(CUlaunchAttribute, id);
    SAME_FIELD(CUlaunchAttribute, value.cooperative);
    SAME_FIELD(CUlaunchAttribute, value.programmaticStreamSerializationAllowed);
    SAME_FIELD(CUlaunchAttribute, value.clusterDim.x);
    SAME_FIELD(CUlaunchAttribute, value.clusterDim.y);
    SAME_FIELD(CUlaunchAttribute, value.clusterDim.z);

    SAME_SIZE(OUR_CUlaunchConfig, CUlaunchConfig);
    SAME_FIELD(CUlaunchConfig, gridDimX);
    SAME_FIELD(CUlaunchConfig, gridDimZ);
    SAME_FIELD(CUlaunchConfig, blockDimX);
    SAME_FIELD(CUlaunchConfig, blockDimZ);
    SAME_FIELD(CUlaunchConfig, sharedMemBytes);
    SAME_FIELD(CUlaunchConfig, hStream);
    SAME_FIELD(CUlaunchConfig, attrs);
    SAME_FIELD(CUlaunchConfig, numAttrs);

    SAME_SIZE(OUR_CUmemPoolProps, CUmemPoolProps);
    SAME_FIELD(CUmemPoolProps, allocType);
    SAME_FIELD(CUmemPoolProps, handleTypes);
    SAME_FIELD(CUmemPoolProps, location.type);
    SAME_FIELD(CUmemPoolProps, location.id);
}
END_TEST

TEST_SUITE(cuda, abi) {
    ADD_TEST(constants_match, ON_HOST);
    ADD_TEST(functions_match, ON_HOST);
    ADD_TEST(names_are_symbols, ON_HOST);
    ADD_TEST(layouts_match, ON_HOST);
}
#else
TEST_SUITE(cuda, abi) {
}
#endif
