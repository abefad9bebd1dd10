package io.reliableamqp.tests.storage;

import io.reliableamqp.tests.support.App;
import java.sql.Connection;
import java.sql.Statement;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import javax.sql.DataSource;
import org.aopalliance.intercept.MethodInterceptor;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.beans.factory.config.BeanPostProcessor;

/** An instance in a JVM of its own. It gets as far as a confirm, commits more, and waits there to be killed. */
final class Victim implements BeanPostProcessor {

    static final int KEYS = 5;

    private final CompletableFuture<Void> aboutToDelete = new CompletableFuture<>();

    public static void main(String[] settings) throws Exception {
        Victim victim = new Victim();
        Shop shop = new App.Builder().with(settings).start(Shop.class, victim).bean(Shop.class);
        shop.send("connected:0");
        shop.commit(() -> IntStream.range(0, KEYS).forEach(key -> shop.send(key + ":0")));
        victim.aboutToDelete.join();
        IntStream.range(0, KEYS).forEach(key -> shop.order(key + ":1"));
        // Its input ends with the test's JVM.
        System.in.readAllBytes();
        Runtime.getRuntime().halt(1);
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String name) {
        return bean instanceof DataSource ? watched(bean, DataSource.class) : bean;
    }

    private Object watched(Object target, Class<?> type) {
        ProxyFactory proxy = new ProxyFactory(type, (MethodInterceptor) call -> {
            if (call.getArguments().length > 0
                    && String.valueOf(call.getArguments()[0]).startsWith("delete")) {
                aboutToDelete.complete(null);
                new CompletableFuture<Void>().join();
            }
            Object result = call.proceed();
            Class<?> returned = call.getMethod().getReturnType();
            return returned == Connection.class || returned == Statement.class ? watched(result, returned) : result;
        });
        proxy.setTarget(target);
        return proxy.getProxy();
    }
}
