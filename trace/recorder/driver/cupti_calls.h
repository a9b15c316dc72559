// The calls of CUPTI's that concern its one subscription, each with what cupti_forward.c does in its place.
#pragma once

#define SHARED_CUPTI_CALLS(ROW)                                                                              \
    ROW(cuptiSubscribe, on_subscribe)                                                                        \
    ROW(cuptiSubscribe_v2, on_subscribe)                                                                     \
    ROW(cuptiUnsubscribe, on_unsubscribe)                                                                    \
    ROW(cuptiEnableCallback, on_enable)                                                                      \
    ROW(cuptiEnableDomain, on_enable_domain)                                                                 \
    ROW(cuptiEnableAllDomains, on_enable_all)                                                                \
    ROW(cuptiFinalize, on_finalize)
