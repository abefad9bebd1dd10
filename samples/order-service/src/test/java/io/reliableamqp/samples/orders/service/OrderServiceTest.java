package io.reliableamqp.samples.orders.service;

import static org.assertj.core.api.Assertions.assertThat;
import static org.mockito.Mockito.doThrow;
import static org.mockito.Mockito.only;
import static org.mockito.Mockito.times;
import static org.mockito.Mockito.verify;
import static org.mockito.Mockito.verifyNoInteractions;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.test.ReliableAmqpTest;
import io.reliableamqp.test.Traffic;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.test.context.bean.override.mockito.MockitoBean;

@SpringBootTest
@ReliableAmqpTest
class OrderServiceTest {

    final Order order = new Order("42", "teapot", 1);

    @Autowired
    OrderDesk desk;

    @Autowired
    Traffic traffic;

    @MockitoBean
    Warehouse warehouse;

    @Test
    void anOrderThatFailsOnceIsShipped() {
        doThrow(new IllegalStateException("busy")).doNothing().when(warehouse).ship(order);

        desk.place(order);

        assertThat(traffic.handled("orders", Order.class)).containsExactly(order);
        assertThat(traffic.parked("orders")).isEmpty();
    }

    @Test
    void anUnpaidOrderExpiresAfterHalfAnHour(@Autowired Reservations reservations) {
        Order paid = new Order("43", "mug", 1);
        reservations.reserve(order);
        reservations.reserve(paid);
        reservations.pay(paid);

        traffic.advance(Duration.ofMinutes(29));
        verifyNoInteractions(warehouse);

        traffic.advance(Duration.ofMinutes(1));
        verify(warehouse, only()).putBack(order);
    }

    @Test
    void anOrderThatAlwaysFailsIsParked() {
        doThrow(new IllegalStateException("out of stock")).when(warehouse).ship(order);

        desk.place(order);

        assertThat(traffic.parked("orders"))
                .singleElement()
                .extracting(DeadLetter::error)
                .isEqualTo("out of stock");
        assertThat(traffic.handled("orders")).isEmpty();
        verify(warehouse, times(3)).ship(order);
    }
}
