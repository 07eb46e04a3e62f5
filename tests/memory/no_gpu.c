/* Preloaded, so that torch makes a real ProcessGroupNCCL and runs its watchdog on a host with no GPU. */

enum { SUCCESS = 0, NOT_READY = 600 };

int cudaGetDeviceCount(int *count) { *count = 1; return SUCCESS; }
int cudaGetDevice(int *device) { *device = 0; return SUCCESS; }
int cudaSetDevice(int device) { return SUCCESS; }
int cudaGetLastError(void) { return SUCCESS; }
int cudaEventQuery(void *event) { return NOT_READY; }
int cudaThreadExchangeStreamCaptureMode(int *mode) { return SUCCESS; }
int ncclCommGetAsyncError(void *communicator, int *error) { *error = SUCCESS; return SUCCESS; }
int _ZN3c104cuda14MaybeSetDeviceEa(signed char device) { return SUCCESS; } /* it would load the driver */
