#include "trace/recorder/driver/cupti_forward.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "trace/recorder/core/modules.h"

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

void cupti_forward_offer(void)
{
    static const struct redirection redirections[] = {
        {"cuptiSubscribe", on_subscribe},        {"cuptiSubscribe_v2", on_subscribe},
        {"cuptiUnsubscribe", on_unsubscribe},    {"cuptiEnableCallback", on_enable},
        {"cuptiEnableDomain", on_enable_domain}, {"cuptiEnableAllDomains", on_enable_all},
        {"cuptiFinalize", on_finalize},          {0}};
    if (cupti.enable)
        modules_redirect(redirections);
}

void cupti_forward_start(void *library, CUpti_SubscriberHandle subscriber)
{
    cupti.subscriber = subscriber;
    cupti.enable_domain = dlsym(library, "cuptiEnableDomain");
    cupti.enable = dlsym(library, "cuptiEnableCallback");
    cupti_forward_offer();
}
