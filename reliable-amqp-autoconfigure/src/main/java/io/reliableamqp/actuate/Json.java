package io.reliableamqp.actuate;

import java.time.Instant;
import java.util.LinkedHashMap;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.actuate.endpoint.OperationResponseBody;

/** An answer, which is written by the actuator's own mapper, whatever the application has set on its own. */
final class Json extends LinkedHashMap<String, Object> implements OperationResponseBody {

    /** Leaves out null. */
    Json with(String name, @Nullable Object value) {
        if (value != null) {
            put(name, value instanceof Instant ? value.toString() : value);
        }
        return this;
    }
}
