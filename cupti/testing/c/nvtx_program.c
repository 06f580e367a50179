/* Uses each form of NVTX call once, and fails if NVTX reports a wrong depth. */
#include <assert.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <unistd.h>

#define ATTRIBUTES(type, member, value) \
    (&(nvtxEventAttributes_t){.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, \
                              .messageType = NVTX_MESSAGE_TYPE_##type, .message.member = value})

static void *worker(void *range) {
    assert(nvtxRangePushA("on a thread") == 0);
    assert(nvtxRangePop() == 0);
    nvtxRangeEnd(*(nvtxRangeId_t *)range);
    return NULL;
}

int main(void) {
    assert(nvtxRangePushA("outer") == 0);
    assert(nvtxRangePushW(L"wide \u00e9\u4e16") == 1);
    usleep(20000);
    assert(nvtxRangePop() == 1);
    assert(nvtxRangePushEx(ATTRIBUTES(ASCII, ascii, "attributes")) == 1);
    assert(nvtxRangePop() == 1);

    /* A domain has its own stack, so this range may outlast "outer". */
    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    assert(domain == nvtxDomainCreateW(L"library"));
    nvtxStringHandle_t registered = nvtxDomainRegisterStringA(domain, "registered");
    assert(nvtxDomainRangePushEx(domain, ATTRIBUTES(REGISTERED, registered, registered)) == 0);
    assert(nvtxRangePop() == 0);
    nvtxDomainMarkEx(domain, ATTRIBUTES(UNICODE, unicode, L"domain mark"));
    assert(nvtxDomainRangePop(domain) == 0);
    registered = nvtxDomainRegisterStringW(domain, L"domain span");
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, ATTRIBUTES(REGISTERED, registered, registered)));
    nvtxDomainDestroy(domain);

    nvtxRangeId_t across = nvtxRangeStartA("across threads");
    pthread_t thread;
    pthread_create(&thread, NULL, worker, &across);
    pthread_join(thread, NULL);
    nvtxRangeEnd(nvtxRangeStartW(L"wide span"));
    nvtxRangeEnd(nvtxRangeStartEx(ATTRIBUTES(ASCII, ascii, "span")));

    nvtxMarkA("mark");
    nvtxMarkW(L"wide mark");
    nvtxMarkEx(ATTRIBUTES(ASCII, ascii, "bad \xff byte"));
    nvtxMarkA(NULL);
    nvtxNameOsThreadA(0, "ignored");
    assert(nvtxRangePop() < 0);
    nvtxRangePushA("never ended");
    return 0;
}
