/* The part of DLPack's ABI, major version 1, that the binding uses. A test compares these
 * declarations with the dlpack.h that torch installs. */
#ifndef GEOK_PY_DLPACK_ABI_H
#define GEOK_PY_DLPACK_ABI_H

#include <stdint.h>

typedef enum {
    kDLCPU = 1,
    kDLCUDA = 2
} DLDeviceType;

typedef struct {
    DLDeviceType device_type;
    int32_t device_id;
} DLDevice;

typedef struct {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} DLDataType;

/* A "dltensor" capsule points to a struct that begins with one of these. */
typedef struct {
    void *data;
    DLDevice device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape;
    int64_t *strides;
    uint64_t byte_offset;
} DLTensor;

/* The functions return 0, or -1 with a Python exception set. */
typedef struct {
    struct {
        struct {
            uint32_t major;
            uint32_t minor;
        } version;
        void *prev_api;
    } header;
    void (*unused[3])(void);
    int (*dltensor_from_py_object_no_sync)(void *object, DLTensor *tensor); /* may be NULL */
    int (*current_work_stream)(DLDeviceType type, int32_t id, void **stream);
} DLPackExchangeAPI;

#endif
