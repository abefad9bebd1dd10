package io.reliableamqp.support;

import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

public final class Causes {

    private Causes() {}

    /** The outermost of this type, which may be the failure itself. */
    public static <T extends Throwable> @Nullable T find(Throwable failure, Class<T> type) {
        // The limit ends a chain of causes that is a circle.
        return Stream.iterate(failure, Objects::nonNull, Throwable::getCause)
                .limit(50)
                .filter(type::isInstance)
                .map(type::cast)
                .findFirst()
                .orElse(null);
    }
}
