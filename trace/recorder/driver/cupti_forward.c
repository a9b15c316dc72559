#include "trace/recorder/driver/cupti_forward.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "lib/text.h"
#include "trace/recorder/core/modules.h"
#include "trace/recorder/driver/cupti_calls.h"
#include "trace/recorder/entry.h"
#include "trace/spool/injection.h"

enum {
    MOST_DOMAINS = 16,
    MOST_CALLBACKS = 2048,
};

static struct {
    CUpti_SubscriberHandle subscriber;
    __typeof__(cuptiEnableCallback) *enable;
    __typeof__(cuptiEnableDomain) *enable_domain;
} cupti;

static struct {
    _Atomic CUpti_CallbackFunc callback;
    void *context;
    atomic_bool subscribed, wants[MOST_DOMAINS][MOST_CALLBACKS];
} guest;

void cupti_forward(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    CUpti_CallbackFunc callback = guest.callback;
    if (callback && (unsigned)domain < MOST_DOMAINS && id < MOST_CALLBACKS && guest.wants[domain][id])
        callback(guest.context, domain, id, data);
}

// What the recorder listens to stays on.
static bool must_stay(CUpti_CallbackDomain domain)
{
    return domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RESOURCE;
}

static CUptiResult on_enable(uint32_t on, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                             CUpti_CallbackId id)
{
    if ((unsigned)domain >= MOST_DOMAINS || id >= MOST_CALLBACKS)
        return CUPTI_ERROR_INVALID_PARAMETER;
    guest.wants[domain][id] = on;
    return !on && must_stay(domain) ? CUPTI_SUCCESS : cupti.enable(on, subscriber, domain, id);
}

static CUptiResult on_enable_domain(uint32_t on, CUpti_SubscriberHandle subscriber,
                                    CUpti_CallbackDomain domain)
{
    if ((unsigned)domain >= MOST_DOMAINS)
        return CUPTI_ERROR_INVALID_PARAMETER;
    for (size_t id = 0; id < MOST_CALLBACKS; id++)
        guest.wants[domain][id] = on;
    return !on && must_stay(domain) ? CUPTI_SUCCESS : cupti.enable_domain(on, subscriber, domain);
}

static CUptiResult on_enable_all(uint32_t on, CUpti_SubscriberHandle subscriber)
{
    // Not every CUPTI has every domain.
    for (int domain = CUPTI_CB_DOMAIN_DRIVER_API; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
        (void)on_enable_domain(on, subscriber, domain);
    return CUPTI_SUCCESS;
}

// The second version of the call adds a parameter that only names the subscriber.
static CUptiResult on_subscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                                void *context)
{
    if (!subscriber)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (atomic_exchange(&guest.subscribed, true))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    guest.context = context;
    guest.callback = callback;
    *subscriber = cupti.subscriber;
    return CUPTI_SUCCESS;
}

static CUptiResult on_unsubscribe(CUpti_SubscriberHandle subscriber)
{
    guest.callback = NULL;
    on_enable_all(0, subscriber);
    guest.subscribed = false;
    return CUPTI_SUCCESS;
}

// That would detach CUPTI from the process, and the recorder with it.
static CUptiResult on_finalize(void)
{
    return on_unsubscribe(cupti.subscriber);
}

#define REDIRECTION(name, replacement) {#name, replacement},
static const struct redirection redirections[] = {SHARED_CUPTI_CALLS(REDIRECTION){0}};

void cupti_forward_offer(void)
{
    if (cupti.enable)
        modules_redirect(redirections);
}

// The first to subscribe keeps CUPTI, and we do so as the driver starts.
static void start_driver(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    __typeof__(cuInit) *start = driver ? dlsym(driver, "cuInit") : NULL;
    if (start)
        start(0);
}

// For the audit library. Null where CUPTI itself is to be called.
EXPORTED void *gpumem_cupti_replacement(const char *name)
{
    // A tool in our place subscribes from inside the driver's start.
    if (!cupti.enable && text_starts(name, "cuptiSubscribe") && !injection_rival())
        start_driver();
    for (const struct redirection *each = redirections; cupti.enable && each->name; each++)
        if (text_equal(each->name, name))
            return each->replacement;
    return NULL;
}

void cupti_forward_start(void *library, CUpti_SubscriberHandle subscriber)
{
    cupti.subscriber = subscriber;
    cupti.enable_domain = dlsym(library, "cuptiEnableDomain");
    cupti.enable = dlsym(library, "cuptiEnableCallback");
    cupti_forward_offer();
}
