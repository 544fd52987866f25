// Every kernel, as one module for NVRTC.
#include "letterbox.cuh"
#include "nms.cuh"
#include "sk_select.cuh"
