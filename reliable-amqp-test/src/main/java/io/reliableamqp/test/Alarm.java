package io.reliableamqp.test;

/** A resource alarm, raised by the node's own monitor once its limit is out of reach. */
enum Alarm {
    MEMORY("memory", "vm_memory_monitor", "vm_memory_high_watermark", "{absolute, 1}"),
    DISK("disk", "rabbit_disk_monitor", "disk_free_limit", "1 bsl 60");

    private final String resource;
    private final String monitor;
    private final String limit;
    private final String impossible;

    Alarm(String resource, String monitor, String limit, String impossible) {
        this.resource = resource;
        this.monitor = monitor;
        this.limit = limit;
        this.impossible = impossible;
    }

    /** Erlang that returns once the alarm is on. The node remembers the limit that it had. */
    String raise() {
        String remember = "persistent_term:put(%1$s, persistent_term:get(%1$s, %2$s:get_%1$s())), ";
        return remember.formatted(limit, monitor) + setAndAwait(impossible, true);
    }

    /** Erlang that returns once the alarm is off. */
    String clear() {
        return setAndAwait("persistent_term:get(" + limit + ")", false);
    }

    private String setAndAwait(String value, boolean on) {
        return """
                %s:set_%s(%s),
                (fun Await() ->
                  case lists:keymember({resource_limit, %s, node()}, 1, rabbit_alarm:get_alarms()) of
                    %s -> ok;
                    _ -> timer:sleep(20), Await()
                  end
                end)().""".formatted(monitor, limit, value, resource, on);
    }
}
