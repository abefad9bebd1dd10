package io.reliableamqp.support;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class BodyStoreTest {
    private static final int MIB = 1024 * 1024;

    @ParameterizedTest
    @CsvSource({"16384, 80", "1048576, 64"})
    @SuppressWarnings("ReferenceEquality") // Only a body on the heap is the same array.
    void bodiesOfAnySizeLeaveTheHeapAtItsLimit(int size, int heapMib) {
        BodyStore store = new BodyStore();
        byte[] body = new byte[size];
        new Random(1).nextBytes(body);
        List<StoredBody> stored = new ArrayList<>();
        while (stored.size() < 90 * MIB / size) {
            stored.add(store.store(body));
        }

        assertThat(stored.stream().filter(each -> each.bytes() == body)).hasSize(heapMib * MIB / size + 1);
        assertThat(stored.get(stored.size() - 1).bytes()).isEqualTo(body);
        stored.forEach(StoredBody::release);
        assertThat(store.store(body).bytes()).isSameAs(body);
    }
}
