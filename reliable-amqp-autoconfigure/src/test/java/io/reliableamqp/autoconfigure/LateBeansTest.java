package io.reliableamqp.autoconfigure;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.support.DefaultListableBeanFactory;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.context.properties.source.MapConfigurationPropertySource;

class LateBeansTest {

    @Test
    void listsNoBeansWhileNoneChanges() throws InterruptedException {
        CountDownLatch calls = new CountDownLatch(4);
        AtomicInteger listings = new AtomicInteger();
        var beans = new DefaultListableBeanFactory() {
            @Override
            public String[] getBeanNamesForType(@Nullable Class<?> type) {
                calls.countDown();
                return super.getBeanNamesForType(type);
            }

            @Override
            public String[] getBeanDefinitionNames() {
                listings.incrementAndGet();
                calls.countDown();
                return super.getBeanDefinitionNames();
            }
        };
        beans.freezeConfiguration();
        ReliableAmqpProperties properties = new Binder(new MapConfigurationPropertySource(Map.of()))
                .bindOrCreate("reliable-amqp", ReliableAmqpProperties.class);
        LateBeans late = new LateBeans(added -> {}, removed -> {}, beans, properties);

        late.watch(List.of());
        assertThat(calls.await(90, SECONDS)).isTrue();
        late.close();

        assertThat(listings).hasValue(1);
    }
}
