package io.reliableamqp;

import static org.assertj.core.api.Assertions.assertThat;

import java.lang.reflect.Method;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class ListenerSpecTest {

    @Test
    void hasAMethodForEachAttributeOfTheAnnotation() {
        assertThat(Stream.of(ListenerSpec.class.getMethods())
                        .filter(method -> method.getReturnType() == ListenerSpec.class))
                .extracting(Method::getName)
                .containsExactlyInAnyOrderElementsOf(Stream.of(ReliableListener.class.getDeclaredMethods())
                        .map(Method::getName)
                        .toList());
    }

    @Test
    void isAValueThatNoMethodChanges() {
        ListenerSpec plain = ListenerSpec.queue("orders");
        String[] keys = {"a"};
        ListenerSpec bound = plain.routingKeys(keys);
        keys[0] = "b";

        assertThat(bound)
                .isEqualTo(ListenerSpec.queue("orders").routingKeys("a"))
                .isNotEqualTo(plain);
        assertThat(bound.routingKeys().concurrency(0)).isEqualTo(plain).hasSameHashCodeAs(plain);
    }
}
